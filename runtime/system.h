/* What the library needs from the operating system beyond POSIX. */
#pragma once

#include "runtime/text.h"

/* The cores that this process may keep busy. */
int system_core_count(void);

/* The size of the processor's largest cache, or 0 if the system does not say. */
int64_t system_cache_bytes(void);

/* Appends a space and what the system knows of an Arm processor's make, if anything. */
void system_append_arm_model(Text *model);

/* Huge pages mean fewer faults and TLB misses. The system need not grant them. */
void system_prefer_huge_pages(void *data, size_t bytes);

/* A monotonic clock that is quick to read, and may lag by a few milliseconds. */
int64_t system_coarse_milliseconds(void);

/* Gives an open file the access control list of the file at `path`, as far as that is allowed. */
void system_copy_acl(int descriptor, const char *path);

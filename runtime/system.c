/* The only file of the library that may use what Linux alone has. The half for macOS is compiled by
 * scripts/compile-macos, and has never run. */
#include "runtime/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int64_t milliseconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#include <sys/xattr.h>

/* Reads the first two numbers of a file. One that is not there is 0. */
static void read_numbers(int64_t numbers[2], const char *path) {
    char line[64] = "", *rest;
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) fclose(file);
    numbers[0] = strtoll(line, &rest, 0);
    numbers[1] = strtoll(rest, NULL, 0);
}

int system_core_count(void) {
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    int64_t cores = known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN), quota[2];
    /* A container may see every core of its host, yet be throttled to a few. */
    read_numbers(quota, "/sys/fs/cgroup/cpu.max");
    if (quota[0] > 0 && quota[1] > 0) cores = min_i64(cores, ceil_div(quota[0], quota[1]));
    return (int)max_i64(1, cores);
}

/* The C library knows the caches on x86, and only the kernel knows them on Arm. */
int64_t system_cache_bytes(void) {
    enum { MOST_CACHES = 4 };
    int64_t bytes = max_i64(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE));
    for (int index = MOST_CACHES - 1; bytes <= 0 && index >= 0; index--) {
        Text path = {""};
        int64_t kibibytes[2];
        text_append(&path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", index);
        read_numbers(kibibytes, path.chars);
        bytes = kibibytes[0] << 10;
    }
    return bytes;
}

void system_append_arm_model(Text *model) {
    int64_t id[2];
    read_numbers(id, "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    if (id[0])
        text_append(model, " (implementer 0x%02x, part 0x%03x)", (unsigned)(id[0] >> 24 & 0xff),
                    (unsigned)(id[0] >> 4 & 0xfff));
}

void system_prefer_huge_pages(void *data, size_t bytes) {
    madvise(data, bytes, MADV_HUGEPAGE);
}

int64_t system_coarse_milliseconds(void) {
    return milliseconds_of(CLOCK_MONOTONIC_COARSE);
}

void system_copy_acl(int descriptor, const char *path) {
    static const char name[] = "system.posix_acl_access";
    char acl[1024];
    const ssize_t bytes = getxattr(path, name, acl, sizeof acl);
    if (bytes > 0) fsetxattr(descriptor, name, acl, (size_t)bytes, 0);
}

#elif defined(__APPLE__)
#include <sys/acl.h>
#include <sys/sysctl.h>

int system_core_count(void) {
    return (int)max_i64(1, sysconf(_SC_NPROCESSORS_ONLN));
}

int64_t system_cache_bytes(void) {
    int64_t bytes = 0;
    sysctlbyname("hw.l2cachesize", &bytes, &(size_t){sizeof bytes}, NULL, 0);
    return bytes;
}

void system_append_arm_model(Text *model) {
    char name[128];
    if (sysctlbyname("machdep.cpu.brand_string", name, &(size_t){sizeof name}, NULL, 0) == 0)
        text_append(model, " (%s)", name);
}

void system_prefer_huge_pages(void *data, size_t bytes) {
    (void)data, (void)bytes; /* macOS has none on Arm */
}

int64_t system_coarse_milliseconds(void) {
    return milliseconds_of(CLOCK_MONOTONIC_RAW_APPROX);
}

void system_copy_acl(int descriptor, const char *path) {
    acl_t acl = acl_get_file(path, ACL_TYPE_EXTENDED);
    if (!acl) return;
    acl_set_fd_np(descriptor, acl, ACL_TYPE_EXTENDED);
    acl_free(acl);
}
#endif

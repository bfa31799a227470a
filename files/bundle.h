#pragma once

#include "runtime/tensor.h"

#include <jansson.h>
#include <tenon/files.h>

typedef struct Entry {
    char *name;
    tn_tensor *tensor;  /* NULL if Tenon lacks its dtype */
    char *lacked_dtype; /* in that case, the dtype's name in the file */
} Entry;

struct tn_bundle {
    RefCount references;
    char *path; /* the file that the bundle was loaded from, or NULL */
    Entry *entries;
    int count, capacity;
    json_t *positions; /* from a name to its index among the entries */
    json_t *metadata;  /* from strings to strings */
};

/* Returns NULL if no entry has that name. */
Entry *bundle_find(const tn_bundle *bundle, const char *name);
/* Adds a copy of `entry`, or replaces the one of its name. */
tn_status bundle_put(tn_bundle *bundle, const Entry *entry);
/* Fails if any tensor is of a dtype that Tenon lacks. */
tn_status bundle_require_all(const tn_bundle *bundle);

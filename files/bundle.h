#pragma once

#include "runtime/tensor.h"

#include <jansson.h>
#include <tenon/files.h>

typedef struct Entry {
    char *name;
    tn_tensor *tensor;
} Entry;

struct tn_bundle {
    RefCount references;
    Entry *entries;
    int count, capacity;
    json_t *positions; /* from a name to its index among the entries */
    json_t *metadata;  /* from strings to strings */
};

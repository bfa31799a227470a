/* Maps a file into memory as a Storage, and reads numbers and tensors from it. */
#pragma once

#include "runtime/tensor.h"

tn_status file_map(Storage **file, const char *path);
bool file_starts_with(const Storage *file, const char *magic);
/* A little-endian number of `size` bytes, which the file must hold. */
uint64_t file_number(const Storage *file, int64_t position, int size);

typedef struct StoredArray {
    int64_t position; /* in bytes */
    tn_dtype dtype;
    Shape shape;
    bool column_major;
    bool big_endian;
} StoredArray;

/* A view of the file, or a copy where the bytes are misaligned or swapped. */
tn_status file_tensor(tn_tensor **tensor, Storage *file, const StoredArray *array);

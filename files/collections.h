/* Growing containers for the writers of files. After an allocation has failed, a container stays
 * valid but takes nothing more, so that its user need check only once, at the end. */
#pragma once

#include "runtime/base.h"

typedef struct Buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed;
} Buffer;

void buffer_append(Buffer *buffer, const void *bytes, size_t size);
void buffer_free(Buffer *buffer);

/* Numbers distinct strings of bytes, in the order in which they first come. */
typedef struct Pool {
    Buffer bytes, entries;
    int *slots; /* an open-addressed hash table of the numbers plus one */
    int count, slot_count;
    bool failed;
} Pool;

typedef struct PoolItem {
    const void *bytes; /* aligned to 8 bytes, and valid until the next addition */
    size_t size;
    int64_t uses; /* how often it was added */
} PoolItem;

/* Returns the item's number, or -1 if memory has run out. */
int pool_add(Pool *pool, const void *bytes, size_t size);
PoolItem pool_item(const Pool *pool, int number);
void pool_free(Pool *pool);

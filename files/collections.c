#include "files/collections.h"

#include <stdlib.h>
#include <string.h>

void buffer_append(Buffer *buffer, const void *bytes, size_t size) {
    if (buffer->failed || size == 0) return;
    if (size > buffer->capacity - buffer->size) {
        const size_t capacity = 2 * buffer->size + size;
        uint8_t *grown = realloc(buffer->bytes, capacity);
        buffer->failed = !grown;
        if (!grown) return;
        buffer->bytes = grown;
        buffer->capacity = capacity;
    }
    memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
}

void buffer_free(Buffer *buffer) {
    free(buffer->bytes);
    *buffer = (Buffer){0};
}

typedef struct Entry {
    size_t offset, size;
    int64_t uses;
} Entry;

static Entry *entry_at(const Pool *pool, int number) {
    return (Entry *)pool->entries.bytes + number;
}

PoolItem pool_item(const Pool *pool, int number) {
    const Entry *entry = entry_at(pool, number);
    return (PoolItem){pool->bytes.bytes + entry->offset, entry->size, entry->uses};
}

/* Returns the slot that holds the item, or the empty one that would. The hash is FNV-1a. */
static int *find_slot(const Pool *pool, const uint8_t *bytes, size_t size) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    for (hash ^= hash >> 32;; hash++) {
        int *slot = &pool->slots[hash & (uint64_t)(pool->slot_count - 1)];
        if (!*slot) return slot;
        const PoolItem item = pool_item(pool, *slot - 1);
        if (item.size == size && memcmp(item.bytes, bytes, size) == 0) return slot;
    }
}

static bool grow_slots(Pool *pool) {
    const int slot_count = pool->slot_count ? 4 * pool->slot_count : 64;
    int *slots = pool->slot_count < 1 << 28 ? calloc((size_t)slot_count, sizeof *slots) : NULL;
    if (!slots) return false;
    free(pool->slots);
    pool->slots = slots;
    pool->slot_count = slot_count;
    for (int number = 0; number < pool->count; number++) {
        const PoolItem item = pool_item(pool, number);
        *find_slot(pool, item.bytes, item.size) = number + 1;
    }
    return true;
}

int pool_add(Pool *pool, const void *bytes, size_t size) {
    static const uint8_t padding[8];
    pool->failed = pool->failed || (2 * pool->count >= pool->slot_count && !grow_slots(pool));
    if (pool->failed) return -1;
    int *slot = find_slot(pool, bytes, size);
    if (!*slot) {
        const Entry entry = {pool->bytes.size, size, 0};
        buffer_append(&pool->entries, &entry, sizeof entry);
        buffer_append(&pool->bytes, bytes, size);
        buffer_append(&pool->bytes, padding, -size % sizeof padding);
        pool->failed = pool->entries.failed || pool->bytes.failed;
        if (pool->failed) return -1;
        *slot = ++pool->count;
    }
    entry_at(pool, *slot - 1)->uses++;
    return *slot - 1;
}

void pool_free(Pool *pool) {
    buffer_free(&pool->bytes);
    buffer_free(&pool->entries);
    free(pool->slots);
    *pool = (Pool){0};
}

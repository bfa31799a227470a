#include "tools/audit/table.h"

#include "tools/support.h"

#include <stdlib.h>

typedef struct SpanEntry {
    Span key, value;
} SpanEntry;

/* FNV-1a, and linear probing. Gives the key's entry, or the free one where it belongs. */
static SpanEntry *find(const SpanTable *table, Span key) {
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < key.length; i++)
        hash = (hash ^ (unsigned char)key.chars[i]) * 0x100000001b3;
    for (;; hash++) {
        SpanEntry *entry = &table->entries[hash & (table->capacity - 1)];
        if (entry->key.length == 0 || span_equals(entry->key, key)) return entry;
    }
}

static void grow(SpanTable *table) {
    const SpanTable old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = allocate((int64_t)table->capacity, sizeof *table->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key.length) *find(table, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

Span table_get(const SpanTable *table, Span key) {
    return table->count ? find(table, key)->value : (Span){0};
}

void table_set(SpanTable *table, Span key, Span value) {
    if (key.length == 0 || span_equals(table_get(table, key), value)) return;
    if (2 * table->count >= table->capacity) grow(table);
    SpanEntry *entry = find(table, key);
    table->count += entry->key.length == 0;
    *entry = (SpanEntry){key, value};
}

void table_clear(SpanTable *table) {
    free(table->entries);
    *table = (SpanTable){0};
}

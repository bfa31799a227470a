/* A hash table from text to text. It borrows both. A zeroed one is empty. */
#pragma once

#include "tools/audit/span.h"

typedef struct SpanTable {
    struct SpanEntry *entries;
    size_t count, capacity;
} SpanTable;

/* Empty for a key that was never set. An empty key cannot be set. */
Span table_get(const SpanTable *table, Span key);
void table_set(SpanTable *table, Span key, Span value);
/* Empties it, and frees its memory. */
void table_clear(SpanTable *table);

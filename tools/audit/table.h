/* A hash table from text to text. It borrows its keys and values. A zeroed table is empty. */
#pragma once

#include "tools/audit/span.h"

typedef struct SpanTable {
    struct SpanEntry *entries;
    size_t count, capacity;
} SpanTable;

/* Returns an empty span for a key that was never set. An empty key cannot be set. */
Span table_get(const SpanTable *table, Span key);
void table_set(SpanTable *table, Span key, Span value);
/* Empties the table, and frees its memory. */
void table_clear(SpanTable *table);

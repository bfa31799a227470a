/* Attention for a group with too few queries to fill a vector's lanes, as in decoding. Here the
 * lanes lie along a head. Every query takes its turn at a chunk of keys while that is in the
 * first-level cache, and meanwhile prefetches its share of a later chunk. */
#include "backends/cpu/attention/tile.h"
#include "backends/cpu/simd/lane_sums.h"
#include "runtime/interrupt.h"

#define cpu_attention_decoding VARIANT(cpu_attention_decoding)
#define has_few_queries VARIANT(has_few_queries)
Kernel cpu_attention_decoding;
KernelPredicate has_few_queries;

enum { FEW_ROWS = 8, KEY_BLOCK = 256 };
_Static_assert((SOFTMAX_STEP * VECTOR_LANES) % CHUNK == 0, "a chunk's padding must get weights");

/* The tile's keys or its values. */
typedef struct Stream {
    const Heads *heads;
    const char *first;
    int64_t size;
} Stream;

typedef struct Decoding {
    _Alignas(CACHE_LINE) Value scores[FEW_ROWS][KEY_BLOCK];
    RowSums sums[FEW_ROWS];
    const Tile *tile;
    Stream keys, values;
    Value *queries, *block_sums, *buffer;
    int64_t first, count; /* the current block of keys */
} Decoding;

static void score_chunk(Value *scores, const Value *query, ValueRows keys, int64_t size) {
    Vector dots[CHUNK] = {{0}};
    for (int64_t i = 0; i < size; i += VECTOR_LANES) {
        const Vector x = vector_load(query + i);
#pragma GCC unroll 16
        for (int64_t key = 0; key < CHUNK; key++)
            dots[key] =
                vector_multiply_add(x, vector_load(keys.first + key * keys.pitch + i), dots[key]);
    }
#pragma GCC unroll 4
    for (int64_t key = 0; key < CHUNK; key += VECTOR_LANES)
        vector_store(scores + key, sum_lanes_of_each(dots + key));
}

static void weigh_chunk(Value *restrict sums, const Value *restrict weights, ValueRows values,
                        int64_t size) {
    for (int64_t i = 0; i < size; i += VECTOR_LANES) {
        Vector chains[4] = {{0}};
#pragma GCC unroll 16
        for (int64_t key = 0; key < CHUNK; key++)
            chains[key % 4] = vector_multiply_add(
                vector_broadcast(weights[key]), vector_load(values.first + key * values.pitch + i),
                chains[key % 4]);
        vector_store(sums + i,
                     vector_load(sums + i) + ((chains[0] + chains[1]) + (chains[2] + chains[3])));
    }
}

static void prefetch_rows(Stream stream, int64_t first, int64_t end) {
    const int64_t bytes = stream.size * dtype_size(stream.heads->dtype);
    for (int64_t row = first; row < end && stream.heads->column_stride == 1; row++) {
        const char *data = element_at(stream.heads, stream.first, row, 0);
        const int64_t end_of_row = bytes + (int64_t)((uintptr_t)data % CACHE_LINE);
        for (int64_t i = 0; i < end_of_row; i += CACHE_LINE)
            __builtin_prefetch(data + i);
    }
}

/* One of the two matmuls, for the current block. */
static __attribute__((noinline)) void pass_block(Decoding *d, bool over_keys) {
    const Stream own = over_keys ? d->keys : d->values;
    const int64_t rows = d->tile->row_count, pitch = padded(own.size),
                  share = ceil_div(CHUNK, rows), end = d->first + d->count;
    for (int64_t key = d->first; key < end; key += CHUNK) {
        const ValueRows chunk =
            load_rows(d->buffer, own.heads, element_at(own.heads, own.first, key, 0),
                      min_i64(CHUNK, end - key), own.size);
        /* A block's values follow its keys, and the next block's keys follow those. */
        const bool is_last = key + CHUNK >= end;
        const Stream later = is_last != over_keys ? d->keys : d->values;
        const int64_t next = is_last && over_keys ? d->first : key + CHUNK,
                      next_end = min_i64(next + CHUNK, d->tile->end_key);
        for (int64_t r = 0; r < rows; r++) {
            prefetch_rows(later, next + r * share, min_i64(next + (r + 1) * share, next_end));
            Value *scores = d->scores[r] + (key - d->first);
            if (over_keys)
                score_chunk(scores, d->queries + r * pitch, chunk, own.size);
            else
                weigh_chunk(d->block_sums + r * pitch, scores, chunk, own.size);
        }
    }
}

/* Turns a row's scores into weights. Returns the factor for its earlier sums. */
static Value update_softmax(Decoding *d, int64_t r) {
    const Attention *attention = d->tile->attention;
    const TileRow *row = &d->tile->rows[r];
    Value *scores = d->scores[r];
    if (row->mask) {
        _Alignas(CACHE_LINE) Value mask[KEY_BLOCK];
        const Value *read = read_columns(mask, &attention->bias, row->mask, d->first, d->count);
        for (int64_t i = 0; i < d->count; i += VECTOR_LANES)
            vector_store(scores + i, masked(attention->bias.dtype, vector_load(scores + i),
                                            vector_read(VALUE_DTYPE, read, i, d->count - i)));
    }
    const int64_t seen = attention->is_causal ? clamp_i64(row->position + 1 - d->first, 0, d->count)
                                              : d->count,
                  vectors = round_up(ceil_div(d->count, VECTOR_LANES), SOFTMAX_STEP);
    for (int64_t i = round_down(seen, VECTOR_LANES); i < vectors * VECTOR_LANES; i += VECTOR_LANES)
        vector_store(scores + i, vector_select(first_lanes(seen - i), vector_load(scores + i),
                                               vector_broadcast(VALUE_LOWEST)));
    RowSums *sums = &d->sums[r];
    const Vector before = vector_broadcast(sums->largest);
    sums->largest = vector_reduce(REDUCE_MAX, largest_score(before, scores, VECTOR_LANES, vectors));
    const Vector shift = shift_for(vector_broadcast(sums->largest));
    const Value factor = weight_of(before, shift)[0];
    sums->total = sums->total * factor +
                  vector_reduce(REDUCE_SUM, exponentiate(scores, VECTOR_LANES, vectors, shift));
    return factor;
}

static void load_query(Value *query, const Attention *attention, const TileRow *row) {
    const Value *read = read_columns(query, &attention->query, row->query, 0, attention->head_size),
                scale = (Value)attention->scale;
    for (int64_t i = 0, left = attention->head_size; left > 0;
         i += VECTOR_LANES, left -= VECTOR_LANES)
        vector_store(query + i,
                     vector_select(first_lanes(min_i64(left, VECTOR_LANES)),
                                   vector_read(VALUE_DTYPE, read, i, left) * scale, (Vector){0}));
}

static void attend_by_rows(const Tile *tile, Value *workspace) {
    const Attention *attention = tile->attention;
    const int64_t rows = tile->row_count, key_pitch = padded(attention->head_size),
                  pitch = padded(attention->value_size);
    const size_t sums_bytes = (size_t)(rows * pitch) * sizeof(Value);
    Decoding d; /* not initialised whole: a short call would feel that */
    d.tile = tile;
    d.keys = (Stream){&attention->key, tile->keys, attention->head_size};
    d.values = (Stream){&attention->value, tile->values, attention->value_size};
    d.queries = workspace + rows * pitch;
    d.block_sums = d.queries + rows * key_pitch;
    d.buffer = d.block_sums + rows * pitch;
    memset(workspace, 0, sums_bytes);
    for (int64_t r = 0; r < rows; r++) {
        d.sums[r] = (RowSums){VALUE_LOWEST, 0, workspace + r * pitch};
        load_query(d.queries + r * key_pitch, attention, &tile->rows[r]);
    }
    for (d.first = tile->first_key; d.first < tile->end_key && !poll_interrupt();
         d.first += KEY_BLOCK) {
        Value factors[FEW_ROWS];
        d.count = min_i64(KEY_BLOCK, tile->end_key - d.first);
        pass_block(&d, true);
        for (int64_t r = 0; r < rows; r++)
            factors[r] = update_softmax(&d, r);
        memset(d.block_sums, 0, sums_bytes);
        pass_block(&d, false);
        for (int64_t r = 0; r < rows; r++)
            for (int64_t i = r * pitch; i < (r + 1) * pitch; i += VECTOR_LANES)
                vector_store(workspace + i, vector_multiply_add(vector_load(workspace + i),
                                                                vector_broadcast(factors[r]),
                                                                vector_load(d.block_sums + i)));
    }
    for (int64_t r = 0; r < rows; r++)
        finish_row(tile, r, d.sums[r]);
}

bool has_few_queries(const Launch *launch, const void *problem) {
    (void)launch;
    const Attention *attention = problem;
    return attention->queries * group_size(attention) <= FEW_ROWS;
}

tn_status cpu_attention_decoding(Launch *launch, const void *problem) {
    return attend_by_tiles(launch, problem,
                           (TileKernel){attend_by_rows, FEW_ROWS, FEW_ROWS + CHUNK});
}

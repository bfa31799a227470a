#include "backends/cpu/reduce/runs.h"

#include "backends/cpu/reduce/chains.h"

#ifdef VALUE_INT64
enum { HAS_MOMENTS = false };
#else
enum { HAS_MOMENTS = true };
#endif

/* See reduces_directly. */
#ifdef VALUE_FLOAT64
#define AS_PAIR(dtype, function, ...) AS_DIRECT(dtype, function, REDUCE_SUM_PAIR, __VA_ARGS__)
#else
#define AS_PAIR(dtype, function, ...) function(VALUE_DTYPE, REDUCE_SUM_PAIR, __VA_ARGS__)
#endif

/* Calls a SPECIALISED function with a run's dtype and the kind of reduction as constants. */
#define AS_REDUCTION(dtype, reduce_op, function, ...)                                              \
    ((reduce_op) == REDUCE_SUM       ? AS_DIRECT(dtype, function, REDUCE_SUM, __VA_ARGS__)         \
     : (reduce_op) == REDUCE_MAX     ? function(VALUE_DTYPE, REDUCE_MAX, __VA_ARGS__)              \
     : (reduce_op) == REDUCE_MIN     ? function(VALUE_DTYPE, REDUCE_MIN, __VA_ARGS__)              \
     : (reduce_op) == REDUCE_PRODUCT ? function(VALUE_DTYPE, REDUCE_PRODUCT, __VA_ARGS__)          \
     : (reduce_op) == REDUCE_ARGMAX || !HAS_MOMENTS                                                \
         ? function(VALUE_DTYPE, REDUCE_ARGMAX, __VA_ARGS__)                                       \
     : (reduce_op) == REDUCE_MOMENTS ? AS_DIRECT(dtype, function, REDUCE_MOMENTS, __VA_ARGS__)     \
                                     : AS_PAIR(dtype, function, __VA_ARGS__))

/* The first element that `best`, their maximum, does not beat. */
SPECIALISED int64_t position_of(Value best, const Value *x, int64_t count) {
    for (int64_t i = 0;; i += VECTOR_LANES) {
        const Vector values = vector_read(VALUE_DTYPE, x, i, count - i);
        const unsigned found = mask_bits((values == best) | lanes_with_nan(values));
        if (found) return i + __builtin_ctz(found);
    }
}

/* Most runs hold no new maximum, and need no search. */
SPECIALISED Partial argmax_after(Partial so_far, const TermRun *run) {
    const Value best = reduce_dense(VALUE_DTYPE, REDUCE_MAX, run->x, run->count);
    if (so_far.n < run->index && !beats(best, so_far.value)) return so_far;
    return (Partial){best, 0, run->index + position_of(best, (const Value *)run->x, run->count)};
}

SPECIALISED Partial reduce_along_as(tn_dtype dtype, ReduceOp reduce_op, Partial so_far,
                                    const TermRun *run) {
    Partial own = {0};
    if (reduce_op == REDUCE_ARGMAX) return argmax_after(so_far, run);
    if (reduce_op == REDUCE_MOMENTS)
        own = moments_of(dtype, run->x, run->count);
    else if (reduce_op == REDUCE_SUM_PAIR)
        own = sum_pair_of(dtype, run->x, run->gradient, *run->centres, run->count);
    else
        own.value = reduce_dense(dtype, reduce_op, run->x, run->count);
    return reduce_merge(reduce_op, so_far, own);
}

#if defined(VALUE_FLOAT64) && defined(NARROWER_ISA)
#define reduce_along_narrower VARIANT_FOR(NARROWER_ISA, reduce_along)
Partial reduce_along_narrower(ReduceOp reduce_op, Partial so_far, const TermRun *run);
#endif

Partial reduce_along(ReduceOp reduce_op, Partial so_far, const TermRun *run) {
#if defined(VALUE_FLOAT64) && defined(NARROWER_ISA)
    /* The chains are the same in every instruction set, so this changes no bit. */
    if (reduce_op == REDUCE_SUM && run->dtype == TN_FLOAT32 && run->count > RUN &&
        narrower_isa_widens_faster())
        return reduce_along_narrower(reduce_op, so_far, run);
#endif
    return AS_REDUCTION(run->dtype, reduce_op, reduce_along_as, so_far, run);
}

/* Rows this short would take longer to reduce across a vector's lanes than to load. */
enum { LONGEST_GATHERED_ROW = 31 };

/* Gives each lane a row, which it sums in two chains. Spare lanes repeat the last row. */
SPECIALISED void reduce_gathered_rows(tn_dtype dtype, ReduceOp reduce_op, LanePartials *lanes,
                                      int64_t first, int64_t count, const char *x, int64_t length) {
    const int64_t size = dtype_size(dtype);
    const char *rows[VECTOR_LANES];
    for (int64_t lane = 0; lane < VECTOR_LANES; lane++)
        rows[lane] = x + min_i64(lane, count - 1) * length * size;
    for (int64_t line = 0; line < VECTOR_LANES * length * size; line += CACHE_LINE)
        __builtin_prefetch(x + line + PREFETCH_BYTES);
    Vector kept[LONGEST_GATHERED_ROW], total = {0}, other = {0};
    for (int64_t i = 0; i < length; i++) {
        const Vector column = vector_gather(dtype, rows, i * size),
                     sum = combine_read(dtype, REDUCE_SUM, other, column);
        if (reduce_op == REDUCE_MOMENTS) kept[i] = column;
        other = total;
        total = sum;
    }
    total = vector_combine(REDUCE_SUM, total, other);
    if (reduce_op == REDUCE_MOMENTS) {
        Vector deviations = {0};
        total /= (Value)length;
        for (int64_t i = 0; i < length; i++)
            deviations = vector_multiply_add(kept[i] - total, kept[i] - total, deviations);
        vector_write(VALUE_DTYPE, lanes->second.values, first, count, deviations);
    }
    vector_write(VALUE_DTYPE, lanes->value.values, first, count, total);
}

SPECIALISED void reduce_short_rows_as(tn_dtype dtype, ReduceOp reduce_op, LanePartials *lanes,
                                      int64_t first, TermRun run, int64_t length) {
    if (reduce_op == REDUCE_SUM_PAIR)
        __builtin_unreachable(); /* its gradient would have to step too */
    const int64_t end = first + run.count / length;
    if (gathers_rows(reduce_op) && length <= LONGEST_GATHERED_ROW) {
        for (int64_t i = first; i < end; i += VECTOR_LANES)
            reduce_gathered_rows(dtype, reduce_op, lanes, i, end - i,
                                 run.x + (i - first) * length * dtype_size(dtype), length);
        return;
    }
    run.count = length;
    for (int64_t i = first; i < end; i++, run.x += length * dtype_size(dtype))
        set_lane(lanes, reduce_op, i,
                 reduce_op == REDUCE_SUM /* so quick that a call would show */
                     ? reduce_along_as(dtype, reduce_op, reduce_identity(reduce_op), &run)
                     : reduce_along(reduce_op, reduce_identity(reduce_op), &run));
}

void reduce_short_rows(LanePartials *lanes, ReduceOp reduce_op, int64_t first, const TermRun *run,
                       int64_t length) {
    AS_REDUCTION(run->dtype, reduce_op, reduce_short_rows_as, lanes, first, *run, length);
}

void lanes_reset(LanePartials *lanes, ReduceOp reduce_op, int64_t count) {
    const Partial identity = reduce_identity(reduce_op);
    lanes->rows = 0;
    for (int64_t i = 0; i < round_up(count, VECTOR_LANES); i++)
        set_lane(lanes, reduce_op, i, identity);
}

/* Chan, Golub and LeVeque's merge, whose weights all lanes share. */
typedef struct MomentWeights {
    Value of_mean, of_square;
} MomentWeights;

SPECIALISED MomentWeights moment_weights(int64_t earlier_rows, int64_t later_rows) {
    const Value share = (Value)later_rows / (Value)(earlier_rows + later_rows);
    return (MomentWeights){share, (Value)earlier_rows * share};
}

SPECIALISED void merge_moments(Value *mean, Value *deviations, Vector later_mean,
                               Vector later_deviations, MomentWeights weights) {
    const Vector delta = later_mean - vector_load(mean);
    vector_store(mean,
                 vector_multiply_add(delta, vector_broadcast(weights.of_mean), vector_load(mean)));
    vector_store(deviations, vector_multiply_add(delta * weights.of_square, delta,
                                                 vector_load(deviations) + later_deviations));
}

typedef struct TermRows {
    TermRun first;
    int64_t count, stride;
    bool are_first;
} TermRows;

/* How far ahead of element `i` of the first row to prefetch. */
SPECIALISED int64_t bytes_ahead(tn_dtype dtype, TermRows rows, int64_t i) {
    const int64_t size = dtype_size(dtype);
    return bytes_ahead_in_rows(i * size, rows.first.count * size, rows.count * rows.stride);
}

enum { MOMENT_ROWS = 4, VECTORS_IN_STEP = 4 };

/* Adds 1 or MOMENT_ROWS rows to the vector of lanes from `i` on, of which `left` exist. */
SPECIALISED void add_to_moments(tn_dtype dtype, LanePartials *lanes, TermRows rows,
                                MomentWeights weights, int64_t i, int64_t left) {
    Vector x[MOMENT_ROWS];
    for (int64_t r = 0; r < rows.count; r++)
        x[r] = vector_read(dtype, rows.first.x + r * rows.stride, i, left);
    Vector mean = x[0], deviations = {0};
    for (int64_t r = 1; r < rows.count; r++)
        mean = combine_read(dtype, REDUCE_SUM, mean, x[r]);
    mean /= (Value)rows.count;
    for (int64_t r = 0; r < rows.count; r++)
        deviations = vector_multiply_add(x[r] - mean, x[r] - mean, deviations);
    merge_moments(lanes->value.values + i, lanes->second.values + i, mean, deviations, weights);
}

SPECIALISED void add_moments(tn_dtype dtype, LanePartials *lanes, TermRows rows,
                             int64_t earlier_rows) {
    const MomentWeights weights = moment_weights(earlier_rows, rows.count);
    const int64_t count = rows.first.count, line = line_length(dtype);
    int64_t i = 0;
    for (; i + line <= count; i += line) {
        const char *ahead = rows.first.x + i * dtype_size(dtype) + bytes_ahead(dtype, rows, i);
        for (int64_t r = 0; r < rows.count; r++)
            __builtin_prefetch(ahead + r * rows.stride);
#pragma GCC unroll 2
        for (int64_t j = 0; j < line; j += VECTOR_LANES)
            add_to_moments(dtype, lanes, rows, weights, i + j, VECTOR_LANES);
    }
#pragma GCC unroll 1
    for (; i < count; i += VECTOR_LANES)
        add_to_moments(dtype, lanes, rows, weights, i, count - i);
}

/* `count` vectors of lanes from `i` on stay in registers through all the rows. If there is only
 * one, `left` of its lanes exist. */
SPECIALISED void add_to_vectors(tn_dtype dtype, ReduceOp reduce_op, LanePartials *lanes,
                                TermRows rows, int count, int64_t i, int64_t left) {
    Value *values = lanes->value.values + i, *seconds = lanes->second.values + i;
    Vector totals[VECTORS_IN_STEP], weighted[VECTORS_IN_STEP];
    for (int64_t v = 0; v < count; v++) {
        totals[v] = rows.are_first ? vector_broadcast(reduce_identity(reduce_op).value)
                                   : vector_load(values + v * VECTOR_LANES);
        weighted[v] = rows.are_first || reduce_op != REDUCE_SUM_PAIR
                          ? (Vector){0}
                          : vector_load(seconds + v * VECTOR_LANES);
    }
    const int64_t size = dtype_size(dtype), ahead = i * size + bytes_ahead(dtype, rows, i);
#pragma GCC unroll 1
    for (int64_t r = 0; r < rows.count; r++) {
        const char *row = rows.first.x + r * rows.stride;
        for (int64_t line = 0; line < size * count * VECTOR_LANES; line += CACHE_LINE)
            __builtin_prefetch(row + ahead + line);
        for (int64_t v = 0, at = i; v < count; v++, at += VECTOR_LANES) {
            Vector x = vector_read(dtype, row, at, left);
            if (reduce_op == REDUCE_SUM_PAIR) {
                const Vector centred = x - vector_read(VALUE_DTYPE, rows.first.centres, at, left);
                x = vector_read(dtype, rows.first.gradient + r * rows.stride, at, left);
                weighted[v] = vector_multiply_add(centred, x, weighted[v]);
            }
            totals[v] = combine_read(dtype, reduce_op, totals[v], x);
        }
    }
    for (int64_t v = 0; v < count; v++) {
        vector_store(values + v * VECTOR_LANES, totals[v]);
        if (reduce_op == REDUCE_SUM_PAIR) vector_store(seconds + v * VECTOR_LANES, weighted[v]);
    }
}

SPECIALISED void track_maxima(LanePartials *restrict lanes, const Value *restrict x, int64_t count,
                              int64_t index, bool is_first) {
    for (int64_t i = 0; i < count; i++) {
        const bool wins = is_first | beats(x[i], lanes->value.values[i]);
        lanes->index[i] = wins ? index : lanes->index[i];
        lanes->value.values[i] = wins ? x[i] : lanes->value.values[i];
    }
}

SPECIALISED void lanes_add_as(tn_dtype dtype, ReduceOp reduce_op, LanePartials *lanes,
                              TermRows rows) {
    enum { STEP = VECTORS_IN_STEP * VECTOR_LANES };
    const int64_t count = rows.first.count;
    if (reduce_op == REDUCE_ARGMAX) {
        for (int64_t r = 0; r < rows.count; r++)
            track_maxima(lanes, (const Value *)(rows.first.x + r * rows.stride), count,
                         rows.first.index + r, lanes->rows + r == 0);
    } else if (reduce_op == REDUCE_MOMENTS) {
        if (rows.are_first) lanes_reset(lanes, reduce_op, count);
        int64_t r = 0;
        for (; r + MOMENT_ROWS <= rows.count;
             r += MOMENT_ROWS, rows.first.x += MOMENT_ROWS * rows.stride)
            add_moments(dtype, lanes, (TermRows){rows.first, MOMENT_ROWS, rows.stride, false},
                        lanes->rows + r);
        for (; r < rows.count; r++, rows.first.x += rows.stride)
            add_moments(dtype, lanes, (TermRows){rows.first, 1, rows.stride, false},
                        lanes->rows + r);
    } else {
        int64_t i = 0;
        for (; i + STEP <= count; i += STEP)
            add_to_vectors(dtype, reduce_op, lanes, rows, VECTORS_IN_STEP, i, VECTOR_LANES);
#pragma GCC unroll 1
        for (; i < count; i += VECTOR_LANES)
            add_to_vectors(dtype, reduce_op, lanes, rows, 1, i, count - i);
    }
}

void lanes_add(LanePartials *lanes, ReduceOp reduce_op, const TermRun *first, int64_t rows,
               int64_t stride) {
    AS_REDUCTION(first->dtype, reduce_op, lanes_add_as, lanes,
                 ((TermRows){*first, rows, stride, lanes->rows == 0}));
    lanes->rows += rows;
}

SPECIALISED void merge_lanes_as(ReduceOp reduce_op, LanePartials *restrict lanes,
                                const LanePartials *restrict later, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        set_lane(lanes, reduce_op, i,
                 reduce_merge(reduce_op, lane_at(lanes, reduce_op, i),
                              lane_at(later, reduce_op, first + i)));
}

static void merge_all_moments(LanePartials *restrict lanes, const LanePartials *restrict later,
                              int64_t first, int64_t count) {
    const MomentWeights weights = moment_weights(lanes->rows, later->rows);
    Value *mean = lanes->value.values, *deviations = lanes->second.values;
    for (int64_t i = 0; i < count; i++) {
        const Value delta = later->value.values[first + i] - mean[i];
        mean[i] += delta * weights.of_mean;
        deviations[i] += later->second.values[first + i] + delta * delta * weights.of_square;
    }
}

void lanes_merge(LanePartials *lanes, ReduceOp reduce_op, const LanePartials *later, int64_t first,
                 int64_t count) {
    if (reduce_op == REDUCE_SUM)
        merge_lanes_as(REDUCE_SUM, lanes, later, first, count);
    else if (reduce_op == REDUCE_MOMENTS && lanes->rows > 0)
        merge_all_moments(lanes, later, first, count);
    else
        merge_lanes_as(reduce_op, lanes, later, first, count);
    lanes->rows += later->rows;
}

#include "backends/cpu/rowwise/rowwise.h"
#include "backends/cpu/simd/exp.h"

enum { STEP = IN_STEP * VECTOR_LANES };

/* A step's exponentials take long enough to hide the fetching of the next input and this output. */
SPECIALISED void prefetch_step(tn_dtype dtype, RowOperands row, int64_t i) {
    for (int64_t line = i; line < i + STEP; line += line_length(dtype)) {
        __builtin_prefetch(row.x + line * dtype_size(dtype) + row.prefetch);
        if (row.y) __builtin_prefetch(row.y + line * dtype_size(dtype), 1);
    }
}

/* The sum of exp(x - shift) from `i` to `end`. It keeps the terms if there is a spare row. */
SPECIALISED Value sum_exponentials(tn_dtype dtype, RowOperands row, Value shift, int64_t i,
                                   int64_t end) {
    Vector sums[2] = {{0}}, terms[IN_STEP];
    for (; i + STEP <= end; i += STEP) {
        prefetch_step(dtype, row, i);
        for (int64_t v = 0; v < IN_STEP; v++)
            terms[v] = vector_read(dtype, row.x, i + v * VECTOR_LANES, VECTOR_LANES) - shift;
        exp_of_nonpositive(IN_STEP, terms);
        for (int64_t v = 0; v < IN_STEP; v++) {
            sums[v % 2] += terms[v];
            if (row.spare) vector_store(row.spare + i + v * VECTOR_LANES, terms[v]);
        }
    }
    for (; i < end; i += VECTOR_LANES) {
        const Mask exists = first_lanes(end - i);
        *terms = vector_select(exists, vector_read(dtype, row.x, i, end - i) - shift, (Vector){0});
        exp_of_nonpositive(1, terms);
        sums[0] += vector_select(exists, *terms, (Vector){0});
        if (row.spare) vector_store(row.spare + i, *terms);
    }
    return vector_reduce(REDUCE_SUM, sums[0] + sums[1]);
}

SPECIALISED void write_softmax(tn_dtype dtype, RowOperands row, const Value *terms, Value total) {
    const Value scale = softmax_scale(total);
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + VECTOR_LANES <= row.length; i += VECTOR_LANES)
        vector_write(dtype, row.y, i, VECTOR_LANES, vector_load(terms + i) * scale);
    if (i < row.length)
        vector_write(dtype, row.y, i, row.length - i, vector_load(terms + i) * scale);
}

SPECIALISED void write_log_softmax(tn_dtype dtype, RowOperands row, Value shift, Value logarithm) {
    for (int64_t i = 0; i < row.length; i += VECTOR_LANES)
        vector_write(dtype, row.y, i, row.length - i,
                     vector_read(dtype, row.x, i, row.length - i) - shift - logarithm);
}

/* The last vector overlaps the one before it. */
SPECIALISED Value largest_as_values(tn_dtype dtype, const char *x, int64_t length) {
    enum { PAIR = 2 * VECTOR_LANES };
    if (length < VECTOR_LANES)
        return vector_reduce(REDUCE_MAX,
                             vector_select(first_lanes(length), vector_read(dtype, x, 0, length),
                                           vector_broadcast(VALUE_LOWEST)));
    Vector largest = vector_read(dtype, x, length - VECTOR_LANES, VECTOR_LANES);
    int64_t i = 0;
    for (; i + PAIR <= length; i += PAIR) {
        __builtin_prefetch(x + i * dtype_size(dtype) + PREFETCH_BYTES);
        largest =
            vector_combine(REDUCE_MAX, largest,
                           vector_combine(REDUCE_MAX, vector_read(dtype, x, i, VECTOR_LANES),
                                          vector_read(dtype, x, i + VECTOR_LANES, VECTOR_LANES)));
    }
    if (i + VECTOR_LANES < length)
        largest = vector_combine(REDUCE_MAX, largest, vector_read(dtype, x, i, VECTOR_LANES));
    return vector_reduce(REDUCE_MAX, largest);
}

/* Floats are compared as they are, at twice the lanes of the doubles that they would become. */
SPECIALISED Value largest_in_row(tn_dtype dtype, const char *x, int64_t length) {
    enum { LANES = VECTOR_BYTES / sizeof(float) };
    if (!widens_floats(dtype) || length < LANES) return largest_as_values(dtype, x, length);
    const float *floats = (const float *)x;
    FloatVector largest = *(const FloatVector *)(floats + length - LANES);
    Mask has_nan = (Mask)(largest != largest); // NOLINT(misc-redundant-expression)
#pragma GCC unroll 2
    for (int64_t i = 0; i + LANES < length; i += LANES) {
        __builtin_prefetch(x + i * (int64_t)sizeof(float) + PREFETCH_BYTES);
        const FloatVector next = *(const FloatVector *)(floats + i);
        largest = floats_max_second_if_nan(largest, next);
        has_nan |= (Mask)(next != next); // NOLINT(misc-redundant-expression)
    }
    const Mask marked = (Mask)largest | has_nan; /* a lane of all ones is a NaN */
    return vector_reduce(REDUCE_MAX,
                         vector_combine(REDUCE_MAX, vector_read(dtype, &marked, 0, VECTOR_LANES),
                                        vector_read(dtype, &marked, VECTOR_LANES, VECTOR_LANES)));
}

SPECIALISED void find_largest_as(tn_dtype dtype, Value *largest, RowOperands row) {
    for (int64_t r = 0; r < row.count; r++, row.x += row.length * dtype_size(dtype))
        largest[r] = largest_in_row(dtype, row.x, row.length);
}

static __attribute__((noinline)) void find_largest(Value *largest, const RowOperands *row) {
    AS_DIRECT(row->dtype, find_largest_as, largest, *row);
}

/* What the rows' results are made from. Each row's terms take up whole vectors. */
typedef struct Exponentials {
    const Value *largest, *totals, *terms;
} Exponentials;

SPECIALISED void finish_rows_as(tn_dtype dtype, RowOperands row, Exponentials e) {
    const Rowwise *rows = row.rows;
    const int64_t bytes = row.length * dtype_size(dtype);
    for (int64_t r = 0; r < row.count; r++, row.index++, row.x += bytes) {
        const Value largest = e.largest[r], shift = exponent_shift(rows, largest);
        if (rows->function == ROW_SOFTMAX)
            write_softmax(dtype, row, e.terms + r * round_up(row.length, VECTOR_LANES),
                          e.totals[r]);
        else if (rows->function == ROW_LOG_SOFTMAX)
            write_log_softmax(dtype, row, shift, log(e.totals[r]));
        else /* an infinite maximum was no shift, and left arguments above 0 */
            store_statistic(rows, rows->centre, row.index,
                            isinf(largest) ? largest : shift + log(e.totals[r]));
        if (rows->function != ROW_LOGSUMEXP) row.y += bytes;
    }
}

static __attribute__((noinline)) void finish_rows(const RowOperands *row, Exponentials e) {
    AS_DIRECT(row->dtype, finish_rows_as, *row, e);
}

SPECIALISED Value sum_long_row(tn_dtype dtype, RowOperands row, Value shift) {
    Value total = 0;
    for (int64_t i = 0; i < row.length; i += RUN / 2)
        total += sum_exponentials(dtype, row, shift, i, min_i64(i + RUN / 2, row.length));
    return total;
}

static void long_row(const RowOperands *row) {
    Value largest = 0;
    find_largest(&largest, row);
    const Value total =
        AS_DIRECT(row->dtype, sum_long_row, *row, exponent_shift(row->rows, largest));
    finish_rows(row, (Exponentials){&largest, &total, row->spare});
}

/* The lanes beyond a row's end are zeros. */
SPECIALISED void shift_short_rows(tn_dtype dtype, Vector *terms, RowOperands row,
                                  const Value *largest) {
    const int64_t last = (row.length - 1) / VECTOR_LANES, left = row.length - last * VECTOR_LANES;
    for (int64_t r = 0; r < row.count; r++, row.x += row.length * dtype_size(dtype)) {
        const Value shift = exponent_shift(row.rows, largest[r]);
        for (int64_t v = 0; v < last; v++)
            *terms++ = vector_read(dtype, row.x, v * VECTOR_LANES, VECTOR_LANES) - shift;
        *terms++ = vector_select(first_lanes(left),
                                 vector_read(dtype, row.x, last * VECTOR_LANES, left) - shift,
                                 (Vector){0});
    }
}

/* One short row would wait on each of its steps, so several take each step together. */
static void short_rows(const RowOperands *row) {
    const int64_t last = (row->length - 1) / VECTOR_LANES;
    const Mask exists = first_lanes(row->length - last * VECTOR_LANES);
    Vector terms[RUN / VECTOR_LANES], *next = terms, *end = terms + row->count * (last + 1);
    Value largest[SHORT_ROWS_AT_ONCE], totals[SHORT_ROWS_AT_ONCE];
    find_largest(largest, row);
    AS_DIRECT(row->dtype, shift_short_rows, terms, *row, largest);
    RowOperands ahead = *row;
    ahead.prefetch = row->count * row->length * dtype_size(row->dtype);
    for (; end - next >= IN_STEP; next += IN_STEP) {
        AS_DIRECT(row->dtype, prefetch_step, ahead, (next - terms) * VECTOR_LANES);
        exp_of_nonpositive(IN_STEP, next);
    }
    for (; next < end; next++)
        exp_of_nonpositive(1, next);
    for (int64_t r = 0; r < row->count; r++) {
        const Vector *own = terms + r * (last + 1);
        Vector sums = vector_select(exists, own[last], (Vector){0});
        for (int64_t v = 0; v < last; v++)
            sums += own[v];
        totals[r] = vector_reduce(REDUCE_SUM, sums);
    }
    finish_rows(row, (Exponentials){largest, totals, (Value *)terms});
}

void softmax_row(const RowOperands *row) {
    if (row->length <= SHORT_SOFTMAX_ROW)
        short_rows(row);
    else
        long_row(row);
}

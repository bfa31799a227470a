/* Softmax over long rows of floats, in double. Two things let it keep up with memory.
 *
 * A double has the range to hold the exponentials of most rows as they are, so no first pass looks
 * for the largest element to subtract. And a row's results are written in the loop that finds the
 * next row's exponentials, so memory is busy while the arithmetic runs. */
#include "backends/cpu/rowwise/rowwise.h"
#include "backends/cpu/simd/exp.h"

enum { STEP_VECTORS = 4, STEP = STEP_VECTORS * VECTOR_LANES };

/* If the sum lies between these, every term that shows in a float result is a normal double. */
static const Value LEAST_SUM = 0x1p-700, GREATEST_SUM = 0x1p700;

/* A row whose exponentials are still in the spare row. Its results are written up to `done`. */
typedef struct Unwritten {
    float *y;
    Value scale;
    int64_t done;
    bool streams; /* from there on */
} Unwritten;

static __attribute__((noinline)) void write_until(Unwritten *row, const Value *terms, int64_t end) {
    const Unwritten r = *row;
    int64_t i = r.done;
    for (; i + VECTOR_LANES <= end; i += VECTOR_LANES)
        vector_send(TN_FLOAT32, r.y, i, r.streams, vector_load(terms + i) * r.scale);
    for (; i < end; i++)
        r.y[i] = (float)(terms[i] * r.scale);
    row->done = end;
}

/* Finds STEP terms from `i` on, and adds them to the sums. */
SPECIALISED Vector exponentiate_step(RowOperands row, int64_t i, Vector sums) {
    Vector terms[STEP_VECTORS];
    for (int64_t line = i; line < i + STEP; line += line_length(TN_FLOAT32)) {
        __builtin_prefetch(row.x + line * (int64_t)sizeof(float) + PREFETCH_BYTES);
        if (!row.streams) __builtin_prefetch(row.y + line * (int64_t)sizeof(float), 1);
    }
    for (int64_t v = 0; v < STEP_VECTORS; v++)
        terms[v] = vector_read(TN_FLOAT32, row.x, i + v * VECTOR_LANES, VECTOR_LANES);
    exp_of_floats(STEP_VECTORS, terms);
    for (int64_t v = 0; v < STEP_VECTORS; v++) {
        sums += terms[v];
        vector_store(row.spare + i + v * VECTOR_LANES, terms[v]);
    }
    return sums;
}

/* Replaces the terms of the earlier row with this row's, each after its result has been written.
 * Returns their sum. */
static Value exponentiate_row(RowOperands row, Unwritten *earlier) {
    const Unwritten e = *earlier;
    Vector sums = {0};
    int64_t i = 0, done = e.done;
    for (; done + STEP <= row.length; i += STEP) {
        for (int64_t v = 0; v < STEP_VECTORS; v++, done += VECTOR_LANES)
            vector_send(TN_FLOAT32, e.y, done, row.streams,
                        vector_load(row.spare + done) * e.scale);
        sums = exponentiate_step(row, i, sums);
    }
    earlier->done = done;
    write_until(earlier, row.spare, row.length);
    for (; i + STEP <= row.length; i += STEP)
        sums = exponentiate_step(row, i, sums);
    for (; i < row.length; i += VECTOR_LANES) {
        Vector terms = vector_read(TN_FLOAT32, row.x, i, row.length - i);
        exp_of_floats(1, &terms);
        sums += vector_select(first_lanes(row.length - i), terms, (Vector){0});
        vector_store(row.spare + i, terms);
    }
    return vector_reduce(REDUCE_SUM, sums);
}

void softmax_of_floats(const RowOperands *rows) {
    const int64_t bytes = rows->length * (int64_t)sizeof(float);
    RowOperands row = *rows;
    Unwritten latest = {(float *)row.y, .done = row.length};
    row.count = 1;
    for (int64_t r = 0; r < rows->count; r++, row.index++, row.x += bytes, row.y += bytes) {
        const Value total = exponentiate_row(row, &latest);
        if (total > LEAST_SUM && total < GREATEST_SUM) {
            const int64_t before_line = (int64_t)(-(uintptr_t)row.y % CACHE_LINE / sizeof(float));
            latest = (Unwritten){(float *)row.y, .scale = 1 / total};
            if (row.streams) write_until(&latest, row.spare, before_line);
            latest.streams = row.streams;
        } else {
            softmax_row(&row); /* It subtracts the largest element. */
        }
    }
    write_until(&latest, row.spare, row.length);
}

#include "backends/cpu/direct.h"
#include "ops/scan/formulas.h"
#include "ops/scan/problem.h"
#include "runtime/parallel.h"

static const Value *read_input(RunBuffer *buffer, const Scan *scan, int64_t position,
                               int64_t count) {
    const int64_t size = dtype_size(scan->input_dtype);
    return read_run(buffer->values, scan->input + position * size, scan->input_dtype, size, count);
}

static void write_output(const Scan *scan, int64_t position, const RunBuffer *sums, int64_t count) {
    const int64_t size = dtype_size(scan->output_dtype);
    write_run(scan->output + position * size, scan->output_dtype, size, sums->values, count);
}

/* Scans in groups of four, whose own sums do not wait for the total before them. Each run starts
 * from 0 and then adds the carry, which keeps float chains short. Returns the next carry. `dtype`
 * is the Value's or float32. */
SPECIALISED Value scan_run(tn_dtype dtype, char *sums, const char *x, int64_t count, Value carry) {
    const int64_t size = dtype_size(dtype);
    Value total = 0;
    int64_t i = 0;
#ifndef VALUE_INT64
    typedef Value Four __attribute__((vector_size(4 * sizeof(Value))));
    typedef float FourFloats __attribute__((vector_size(4 * sizeof(float))));
    Four totals = {0};
    for (; i + 4 <= count; i += 4) {
        __builtin_prefetch(x + i * size + PREFETCH_BYTES);
        Four four;
        FourFloats floats;
        memcpy(dtype == VALUE_DTYPE ? (void *)&four : &floats, x + i * size, 4 * (size_t)size);
        if (dtype != VALUE_DTYPE) four = __builtin_convertvector(floats, Four);
        four += (Four){0, four[0], 0, four[2]};
        four += (Four){0, 0, four[1], four[1]};
        Four results = carry + (totals + four);
        floats = __builtin_convertvector(results, FourFloats);
        memcpy(sums + i * size, dtype == VALUE_DTYPE ? (void *)&results : &floats,
               4 * (size_t)size);
        totals += four[3];
    }
    total = totals[0];
#endif
    for (; i < count; i++) {
        total = plus(total, load_value(x + i * size, dtype));
        store_value(sums + i * size, dtype, plus(carry, total));
    }
    return plus(carry, total);
}

/* A run holds a part of one row, or several whole rows. */
SPECIALISED Value scan_rows_in_run(tn_dtype dtype, char *sums, const char *x, int64_t count,
                                   int64_t length, Value carry) {
    Value next = 0;
    for (int64_t i = 0; i < count; i += length)
        next = scan_run(dtype, sums + i * dtype_size(dtype), x + i * dtype_size(dtype),
                        min_i64(length, count), carry);
    return next;
}

static int64_t rows_per_task(const Scan *scan) {
    return max_i64(RUN / scan->length, 1);
}

/* A task scans one long row, or as many short rows as fill a run. */
static void scan_rows(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Scan *scan = problem;
    const int64_t first = task * rows_per_task(scan) * scan->length,
                  end = min_i64(first + rows_per_task(scan) * scan->length,
                                scan->outer * scan->length);
    const bool reads_floats = widens_floats(scan->input_dtype) && scan->output_dtype == TN_FLOAT32;
    RunBuffer buffer, sums;
    Value carry = 0;
    for (int64_t start = first; start < end; start += RUN) {
        const int64_t count = min_i64(RUN, end - start);
        if (reads_floats) {
            const int64_t offset = start * (int64_t)sizeof(float);
            carry = scan_rows_in_run(TN_FLOAT32, scan->output + offset, scan->input + offset, count,
                                     scan->length, carry);
            continue;
        }
        const Value *x = read_input(&buffer, scan, start, count);
        carry = scan_rows_in_run(VALUE_DTYPE, (char *)sums.values, (const char *)x, count,
                                 scan->length, carry);
        write_output(scan, start, &sums, count);
    }
}

/* A product is taken in order, since a part of it may overflow where the whole does not. A task
 * takes several rows side by side, so that their multiplications overlap. */
enum { PRODUCT_ROWS = 4 };

static void multiply_rows(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Scan *scan = problem;
    const int64_t first = task * PRODUCT_ROWS, rows = min_i64(PRODUCT_ROWS, scan->outer - first);
    RunBuffer buffers[PRODUCT_ROWS];
    Value products[PRODUCT_ROWS] = {1, 1, 1, 1};
    for (int64_t start = 0; start < scan->length; start += RUN) {
        const int64_t count = min_i64(RUN, scan->length - start);
        const int64_t position = first * scan->length + start;
        const Value *x[PRODUCT_ROWS] = {read_input(buffers, scan, position, count)};
        for (int64_t row = 1; row < PRODUCT_ROWS; row++)
            x[row] = row < rows
                         ? read_input(&buffers[row], scan, position + row * scan->length, count)
                         : x[0];
        for (int64_t i = 0; i < count; i++) {
            for (int row = 0; row < PRODUCT_ROWS; row++)
                products[row] = times(products[row], x[row][i]);
            for (int row = 0; row < PRODUCT_ROWS; row++)
                buffers[row].values[i] = products[row];
        }
        for (int64_t row = 0; row < rows; row++)
            write_output(scan, position + row * scan->length, &buffers[row], count);
    }
}

static void scan_columns(const void *problem, int64_t task, int worker) {
    (void)worker;
    const Scan *scan = problem;
    const int64_t tiles = ceil_div(scan->inner, RUN), first = task % tiles * RUN,
                  count = min_i64(RUN, scan->inner - first);
    RunBuffer buffer, sums;
    const bool multiplies = scan->multiplies;
    for (int64_t i = 0; i < count; i++)
        sums.values[i] = scan_identity(multiplies);
    for (int64_t step = 0; step < scan->length; step++) {
        const int64_t position = (task / tiles * scan->length + step) * scan->inner + first;
        const Value *x = read_input(&buffer, scan, position, count);
        for (int64_t i = 0; i < count; i++)
            sums.values[i] = scan_combine(multiplies, sums.values[i], x[i]);
        write_output(scan, position, &sums, count);
    }
}

tn_status cpu_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    const int threads = scan->outer * scan->length * scan->inner > GRAIN ? launch->threads : 1;
    launch->kernel = scan->inner == 1 ? "scan_rows" : "scan_columns";
    if (scan->inner == 1 && scan->multiplies)
        parallel_for(threads, ceil_div(scan->outer, PRODUCT_ROWS), multiply_rows, scan);
    else if (scan->inner == 1)
        parallel_for(threads, ceil_div(scan->outer, rows_per_task(scan)), scan_rows, scan);
    else
        parallel_for(threads, scan->outer * ceil_div(scan->inner, RUN), scan_columns, scan);
    return TN_OK;
}

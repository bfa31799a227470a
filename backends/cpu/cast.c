/* Conversions from and to the storage-only dtypes, a run at a time. */
#include "backends/cpu/run.h"
#include "backends/cpu/walk.h"
#include "ops/cast/formulas.h"

#define cpu_cast VARIANT(cpu_cast)
Kernel cpu_cast;

/* One operand's part of a run. The stride is in bytes. */
typedef struct Stretch {
    char *data;
    tn_dtype dtype;
    int64_t stride;
} Stretch;

SPECIALISED void read_dense(tn_dtype dtype, Value *restrict values, const char *restrict data,
                            int64_t count, tn_dtype destination) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = load_any(data + i * dtype_size(dtype), dtype, destination);
}

/* No integer is cast from a float here, so all that a plan can ask for is the one NaN. */
SPECIALISED void write_dense(tn_dtype dtype, char *restrict data, const Value *restrict values,
                             int64_t count, const Conversion *conversion) {
    static const Conversion plain = {.cast = CAST_SATURATING};
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        store_any(data + i * dtype_size(dtype), dtype, values[i], &plain);
    if (!is_float8(dtype) || !conversion->canonicalises_nans) return;
    for (int64_t i = 0; i < count; i++)
        data[i] = (char)with_canonical_float8_nan(dtype, (uint8_t)data[i]);
}

/* A build has loops of their own only for the dtypes that it is the usual one for. */
static bool has_loop(tn_dtype dtype, Stretch stretch) {
    const bool is_usual = VALUE_DTYPE == (is_float8(dtype) ? TN_FLOAT32 : TN_INT64);
    return is_usual && stretch.dtype == dtype && stretch.stride == dtype_size(dtype);
}

static const Value *read_stretch(Value *buffer, Stretch from, int64_t count, tn_dtype destination) {
    if (!is_storage_only(from.dtype))
        return read_run(buffer, from.data, from.dtype, from.stride, count);
    if (has_loop(TN_FLOAT8_E4M3FN, from))
        read_dense(TN_FLOAT8_E4M3FN, buffer, from.data, count, destination);
    else if (has_loop(TN_FLOAT8_E5M2, from))
        read_dense(TN_FLOAT8_E5M2, buffer, from.data, count, destination);
    else if (has_loop(TN_UINT16, from))
        read_dense(TN_UINT16, buffer, from.data, count, destination);
    else if (has_loop(TN_UINT32, from))
        read_dense(TN_UINT32, buffer, from.data, count, destination);
    else
        for (int64_t i = 0; i < count; i++)
            buffer[i] = load_any(from.data + i * from.stride, from.dtype, destination);
    return buffer;
}

/* Whether the plan, if any, changes nothing that write_run would store. */
static bool is_plain_store(tn_dtype dtype, const Conversion *conversion) {
    if (is_storage_only(dtype) || conversion->canonicalises_nans) return false;
    return is_floating(dtype) || !is_floating(VALUE_DTYPE);
}

static void write_stretch(Stretch to, const Value *values, int64_t count,
                          const Conversion *conversion) {
    if (is_plain_store(to.dtype, conversion))
        write_run(to.data, to.dtype, to.stride, values, count);
    else if (has_loop(TN_FLOAT8_E4M3FN, to))
        write_dense(TN_FLOAT8_E4M3FN, to.data, values, count, conversion);
    else if (has_loop(TN_FLOAT8_E5M2, to))
        write_dense(TN_FLOAT8_E5M2, to.data, values, count, conversion);
    else if (has_loop(TN_UINT16, to))
        write_dense(TN_UINT16, to.data, values, count, conversion);
    else if (has_loop(TN_UINT32, to))
        write_dense(TN_UINT32, to.data, values, count, conversion);
    else
        for (int64_t i = 0; i < count; i++)
            store_any(to.data + i * to.stride, to.dtype, values[i], conversion);
}

static Stretch stretch_at(const Loop *loop, int index, const Tile *tile, int64_t row,
                          int64_t first) {
    const Operand *operand = &loop->operands[index];
    return (Stretch){operand->data + tile->offsets[index] + row * row_stride(operand, tile) +
                         first * operand->strides[0],
                     operand->dtype, operand->strides[0]};
}

static void cast_tile(const void *problem, const Tile *tile) {
    const Conversion *conversion = problem;
    RunBuffer buffer;
    for (int64_t row = 0; row < tile->rows; row++)
        for (int64_t first = 0; first < tile->count; first += RUN) {
            const int64_t count = min_i64(RUN, tile->count - first);
            const Stretch to = stretch_at(&conversion->loop, 0, tile, row, first),
                          from = stretch_at(&conversion->loop, 1, tile, row, first);
            write_stretch(to, read_stretch(buffer.values, from, count, to.dtype), count,
                          conversion);
        }
}

tn_status cpu_cast(Launch *launch, const void *problem) {
    walk_in_parallel(launch, &((const Conversion *)problem)->loop, GRAIN, cast_tile, problem);
    return TN_OK;
}

/* What both kernels do with a block of keys: they load it, and turn its scores into weights. */
#include "backends/cpu/attention/tile.h"
#include "backends/cpu/simd/exp.h"

SPECIALISED void widen_rows(tn_dtype dtype, Value *to, const char *from, int64_t stride,
                            int64_t count, int64_t size) {
    const int64_t whole = round_down(size, VECTOR_LANES), left = size % VECTOR_LANES;
    for (int64_t row = 0; row < count; row++, from += stride, to += padded(size)) {
        for (int64_t i = 0; i < whole; i += VECTOR_LANES)
            vector_store(to + i, vector_read(dtype, from, i, VECTOR_LANES));
        if (left > 0)
            vector_store(to + whole,
                         read_some_lanes(dtype, from + whole * dtype_size(dtype), left));
    }
}

/* Rows that lie a multiple of this apart would compete for a few of the cache's sets. */
enum { CONFLICTING_BYTES = 1024 };

ValueRows load_rows(Value *buffer, const Heads *heads, const char *first, int64_t count,
                    int64_t size) {
    const int64_t pitch = padded(size), stride = heads->row_stride * dtype_size(heads->dtype);
    const bool is_dense = heads->column_stride == 1;
    if (is_dense && heads->dtype == VALUE_DTYPE && size == pitch && count % CHUNK == 0 &&
        (heads->row_stride == size || stride % CONFLICTING_BYTES != 0))
        return (ValueRows){(const Value *)first, heads->row_stride};

    if (count % CHUNK != 0)
        memset(buffer + count * pitch, 0,
               (size_t)((CHUNK - count % CHUNK) * pitch) * sizeof(Value));
    for (int64_t row = 0; row < count && size < pitch; row++)
        memset(buffer + (row + 1) * pitch - LINE, 0, CACHE_LINE);
    if (is_dense && is_direct(heads->dtype))
        AS_DIRECT(heads->dtype, widen_rows, buffer, first, stride, count, size);
    else
        for (int64_t row = 0; row < count; row++)
            copy_run(buffer + row * pitch, first + row * stride, heads->dtype,
                     heads->column_stride * dtype_size(heads->dtype), size);
    return (ValueRows){buffer, pitch};
}

Vector largest_score(Vector so_far, const Value *scores, int64_t stride, int64_t count) {
    for (int64_t i = 0; i < count; i += SOFTMAX_STEP, scores += SOFTMAX_STEP * stride) {
        Vector largest = vector_load(scores);
        for (int64_t v = 1; v < SOFTMAX_STEP; v++)
            largest = vector_combine(REDUCE_MAX, largest, vector_load(scores + v * stride));
        so_far = vector_combine(REDUCE_MAX, so_far, largest);
    }
    return so_far;
}

Vector exponentiate(Value *scores, int64_t stride, int64_t count, Vector shift) {
    Vector weights[SOFTMAX_STEP], total = {0};
    for (int64_t i = 0; i < count; i += SOFTMAX_STEP, scores += SOFTMAX_STEP * stride) {
        for (int64_t v = 0; v < SOFTMAX_STEP; v++)
            weights[v] = vector_load(scores + v * stride) - shift;
        exp_of_nonpositive(SOFTMAX_STEP, weights);
        for (int64_t v = 0; v < SOFTMAX_STEP; v++)
            vector_store(scores + v * stride, weights[v]);
        total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    return total;
}

Vector weight_of(Vector x, Vector shift) {
    x -= shift;
    exp_of_nonpositive(1, &x);
    return x;
}

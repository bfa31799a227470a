#include "backends/cpu/rowwise/rowwise.h"

/* Without centring, the mean is 0. */
SPECIALISED Partial moments_of_row(tn_dtype dtype, const char *row, int64_t length, bool centres) {
    Partial total = {0};
    for (int64_t i = 0; i < length; i += RUN) {
        const char *x = row + i * dtype_size(dtype);
        const int64_t count = min_i64(RUN, length - i);
        if (centres)
            total = moments_merge(total, moments_of(dtype, x, count));
        else
            total.second += reduce_chains(
                dtype, (ChainTerms){REDUCE_SUM, CENTRED_SQUARED, x, .prefetch = PREFETCH_BYTES},
                count);
    }
    return total;
}

/* Elements `first` to `end` of a row. */
typedef struct RowStretch {
    int64_t first, end;
    Value mean, rstd;
    const void *weight, *bias;
    int64_t step; /* 1 if those have an entry for each element, and 0 if one vector for all */
} RowStretch;

/* `normalise_element`, of the elements from `i` on. */
SPECIALISED Vector normalise_vector(tn_dtype dtype, tn_dtype affine_dtype, const char *x,
                                    RowStretch s, int64_t i, int64_t left) {
    const int64_t entry = (i - s.first) * s.step;
    return vector_multiply_add(centre_read(dtype, vector_read(dtype, x, i, left), s.mean) * s.rstd,
                               vector_read(affine_dtype, s.weight, entry, left),
                               vector_read(affine_dtype, s.bias, entry, left));
}

SPECIALISED void normalise_stretch(tn_dtype dtype, tn_dtype affine_dtype, RowOperands row,
                                   RowStretch s) {
    const int64_t line = line_length(dtype);
    int64_t i = s.first;
    for (; i + line <= s.end; i += line) {
        __builtin_prefetch(row.x + i * dtype_size(dtype) + row.prefetch);
#pragma GCC unroll 4
        for (int64_t j = 0; j < line; j += VECTOR_LANES)
            vector_send(dtype, row.y, i + j, row.streams,
                        normalise_vector(dtype, affine_dtype, row.x, s, i + j, VECTOR_LANES));
    }
    for (; i + VECTOR_LANES <= s.end; i += VECTOR_LANES)
        vector_write(dtype, row.y, i, VECTOR_LANES,
                     normalise_vector(dtype, affine_dtype, row.x, s, i, VECTOR_LANES));
    if (i < s.end)
        vector_write(dtype, row.y, i, s.end - i,
                     normalise_vector(dtype, affine_dtype, row.x, s, i, s.end - i));
}

static const Value *spread_entry(Value *vector, Affine affine, int64_t entry) {
    const Value x = load_value(affine.data + entry * affine.stride, affine.dtype);
    vector_store(vector, vector_broadcast(x));
    return vector;
}

SPECIALISED void map_row(tn_dtype dtype, RowOperands row, Value mean, Value rstd) {
    const Rowwise *rows = row.rows;
    const Affine weight = row.weight, bias = row.bias;
    int64_t entry = rows->groups > 1 ? row.index % rows->groups * row.length / rows->plane : 0;
    RowStretch s = {0,
                    row.length,
                    mean,
                    rstd,
                    weight.data + entry * weight.stride,
                    bias.data + entry * bias.stride,
                    rows->plane == 1};
    const bool is_dense = s.step && weight.stride && bias.stride && weight.dtype == bias.dtype;
    if (is_dense && dtype != VALUE_DTYPE && weight.dtype == dtype) {
        normalise_stretch(dtype, dtype, row, s);
        return;
    }
    RunBuffer weights, biases;
    for (; s.first < row.length; s.first = s.end) {
        if (!s.step) {
            s.end = s.first + rows->plane;
            s.weight = spread_entry(weights.values, weight, entry);
            s.bias = spread_entry(biases.values, bias, entry++);
        } else if (!is_dense || weight.dtype != VALUE_DTYPE) {
            s.end = min_i64(s.first + RUN, row.length);
            s.weight = read_affine(weights.values, weight, entry + s.first, s.end - s.first);
            s.bias = read_affine(biases.values, bias, entry + s.first, s.end - s.first);
        }
        normalise_stretch(dtype, VALUE_DTYPE, row, s);
    }
}

/* Each step goes over all the rows, so that their long chains of latency overlap. */
SPECIALISED void normalise_row_as(tn_dtype dtype, RowOperands row) {
    const Rowwise *rows = row.rows;
    const int64_t bytes = row.length * dtype_size(dtype);
    Value means[SHORT_ROWS_AT_ONCE], rstds[SHORT_ROWS_AT_ONCE];
    for (int64_t i = 0; i < row.count; i++) {
        const Partial moments =
            moments_of_row(dtype, row.x + i * bytes, row.length, rows->function == ROW_LAYER_NORM);
        means[i] = moments.value;
        rstds[i] = moments.second;
    }
    for (int64_t i = 0; i < row.count; i++)
        rstds[i] = inverse_deviation(rows, rstds[i]);
    for (int64_t i = 0; i < row.count; i++, row.index++, row.x += bytes, row.y += bytes) {
        store_statistic(rows, rows->centre, row.index, means[i]);
        store_statistic(rows, rows->rstd, row.index, rstds[i]);
        map_row(dtype, row, means[i], rstds[i]);
    }
}

void normalise_row(const RowOperands *row) {
    AS_DIRECT(row->dtype, normalise_row_as, *row);
}

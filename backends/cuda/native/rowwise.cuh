// What the two kinds of row kernel share.
#pragma once

#include "backends/cuda/common/access.cuh"
#include "ops/rowwise/formulas.h"

namespace {

struct RowJob {
    Rowwise rows;
    Divider plane;
};

// Where a row's weights and biases start, in elements of the row.
__device__ inline int64_t affine_start(const Rowwise &rows, int64_t row) {
    return rows.groups > 1 ? row % rows.groups * rows.length : 0;
}

template <typename Access>
__device__ Values<Access::LANES> load_affine(const RowJob &job, const char *data, int64_t first,
                                             Value absent) {
    const tn_dtype dtype = Access::dtype(job.rows.affine_dtype);
    if (data && job.plane.divisor == 1)
        return Access::unpack(Access::fetch(data + first * dtype_size(dtype), dtype));
    const Value value =
        data ? load_value(data + job.plane.quotient(first) * dtype_size(dtype), dtype) : absent;
    Values<Access::LANES> values;
    for (Value &lane : values.lane)
        lane = value;
    return values;
}

inline bool packs_fit(const Rowwise &rows) {
    const int64_t lanes = PACK_BYTES / dtype_size(rows.dtype);
    const bool affine_fits = (!rows.weight && !rows.bias) ||
                             (rows.affine_dtype == rows.dtype &&
                              (rows.plane == 1 ? is_aligned(rows.weight) && is_aligned(rows.bias)
                                               : rows.plane % lanes == 0));
    return affine_fits && rows.length % lanes == 0 && is_aligned(rows.input) &&
           is_aligned(rows.gradient) && is_aligned(rows.output);
}

} // namespace

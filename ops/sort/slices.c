#include "ops/sort/slices.h"

#include "ops/pointwise/launch.h"

tn_status require_numbers(const View *input) {
    if (input->dtype != TN_BOOL) return TN_OK;
    return FAIL(TN_ERROR_DTYPE, "expected numbers, not %s", view_text(input).chars);
}

static KeyFormat key_format(tn_dtype dtype) {
    const tn_dtype_info *info = tn_dtype_describe(dtype);
    const uint64_t exponents = (UINT64_C(1) << info->exponent_bits) - 1;
    return (KeyFormat){info->size, (uint64_t)(info->lowest < 0) << (8 * info->size - 1),
                       exponents << info->mantissa_bits};
}

tn_status describe_slices(Call *call, Sort *sort, const View *input, int dim, DimOrder order) {
    sort->outer = sort->inner = 1;
    int64_t *side = &sort->inner;
    for (int i = 0; i < input->shape.rank; i++) {
        if (order.dims[i] == dim)
            side = &sort->outer;
        else
            *side *= input->shape.sizes[order.dims[i]];
    }
    sort->length = slice_length(input, dim);
    sort->dtype = input->dtype;
    sort->format = key_format(input->dtype);
    sort->is_vector = input->shape.rank == 1;
    return dense_data(call, &sort->input, *input, order);
}

tn_status ask_for_results(Call *call, Sort *sort, View *indices, const Shape *shape, DimOrder order,
                          tn_dtype dtype) {
    const int last = call->op->info.result_count - 1;
    if (last > 0) {
        View values;
        TRY(call_result(call, &values, 0, (ResultSpec){shape, dtype, order, NEEDS_DENSE}));
        sort->values = view_data(&values);
    }
    TRY(call_result(call, indices, last, (ResultSpec){shape, TN_INT64, order, NEEDS_DENSE}));
    sort->indices = (int64_t *)view_data(indices);
    return TN_OK;
}

#include "ops/reduce/orders.h"

typedef struct Dim Dim;

/* Keeps the kept dims in the order of the output's strides. */
static void insert(ReductionLayout *layout, Dim dim) {
    if (dim.size == 1) return;
    int at = layout->rank++;
    for (; at > 0 && layout->dims[at - 1].output_stride > dim.output_stride; at--)
        layout->dims[at] = layout->dims[at - 1];
    layout->dims[at] = dim;
    if (dim.output_stride == 0) layout->reduced_rank++;
}

ReductionLayout layout_of(const Reduction *reduction) {
    const Loop *reduced = &reduction->reduced, *kept = &reduction->kept;
    const Operand *input = &reduced->operands[0];
    const int64_t size = dtype_size(input->dtype);
    ReductionLayout layout = {.per_output = reduced->count,
                              .outputs = kept->count,
                              .address = (int64_t)(uintptr_t)input->data / size,
                              .dtype = input->dtype};
    for (int d = 0; d < reduced->rank; d++)
        insert(&layout, (Dim){reduced->sizes[d], input->strides[d] / size, 0, 0});
    for (int64_t d = 0, repeat = 1; d < kept->rank; repeat *= kept->sizes[d++])
        insert(&layout, (Dim){kept->sizes[d], kept->operands[1].strides[d] / size,
                              kept->operands[0].strides[d], repeat});
    return layout;
}

ReductionLayout row_layout(int64_t rows, int64_t length, tn_dtype dtype) {
    ReductionLayout layout = {.per_output = length, .outputs = rows, .dtype = dtype};
    insert(&layout, (Dim){length, 1, 0, 0});
    insert(&layout, (Dim){rows, length, 1, 1});
    return layout;
}

bool is_expanded(const ReductionLayout *layout) {
    for (int d = 0; d < layout->rank; d++)
        if (layout->dims[d].stride == 0) return true;
    return false;
}

static int64_t dense_stride(const ReductionLayout *layout, int d) {
    int64_t stride = 1;
    for (int other = 0; other < layout->rank; other++)
        if (layout->dims[other].stride < layout->dims[d].stride) stride *= layout->dims[other].size;
    return stride;
}

static bool continues(const Dim *inner, const Dim *outer) {
    return outer->stride == inner->stride * inner->size &&
           outer->output_stride == inner->output_stride * inner->size;
}

ReductionLayout converted(ReductionLayout layout, tn_dtype dtype) {
    ReductionLayout dense = {
        .per_output = layout.per_output, .outputs = layout.outputs, .dtype = dtype};
    for (int d = 0; d < layout.rank; d++) {
        Dim dim = layout.dims[d];
        dim.stride = dense_stride(&layout, d);
        if (dense.rank > 0 && continues(&dense.dims[dense.rank - 1], &dim))
            dense.dims[dense.rank - 1].size *= dim.size;
        else
            insert(&dense, dim);
    }
    return dense;
}

/* Copies that keep every bit. */
#include "backends/cpu/variant.h"
#include "backends/cpu/walk.h"

SPECIALISED void copy_elements(size_t size, char *to, int64_t to_stride, const char *from,
                               int64_t from_stride, int64_t count) {
    if (to_stride == (int64_t)size && from_stride == (int64_t)size)
        memcpy(to, from, (size_t)count * size);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride, from + i * from_stride, size);
}

static void copy_stretch(const void *job, const int64_t *offsets, int64_t count) {
    const Operand *operands = ((const Loop *)job)->operands;
    char *to = operands[0].data + offsets[0];
    const char *from = operands[1].data + offsets[1];
    const int64_t to_stride = operands[0].strides[0], from_stride = operands[1].strides[0];
    switch (dtype_size(operands[0].dtype)) {
    case 8: copy_elements(8, to, to_stride, from, from_stride, count); break;
    case 4: copy_elements(4, to, to_stride, from, from_stride, count); break;
    case 2: copy_elements(2, to, to_stride, from, from_stride, count); break;
    default: copy_elements(1, to, to_stride, from, from_stride, count); break;
    }
}

tn_status cpu_copy(Launch *launch, const void *problem) {
    launch->kernel = "copy";
    walk_in_parallel(launch, problem, GRAIN, copy_stretch, problem);
    return TN_OK;
}

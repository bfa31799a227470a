#include "tools/bench/data.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const char *const layout_names[LAYOUT_COUNT] = {"contiguous", "channels_last", "transposed",
                                                "strided"};

bool parse_dims(Dims *dims, const char *text, const char *separators) {
    dims->rank = 0;
    for (char *end;; text = end + 1) {
        errno = 0;
        const int64_t size = strtoll(text, &end, 10);
        if (size <= 0 || errno || dims->rank == MAX_RANK || !strchr(separators, *end)) return false;
        dims->sizes[dims->rank++] = size;
        if (!*end) return true;
    }
}

Label join_sizes(tn_ints sizes, const char *separator) {
    Label label = {""};
    for (int d = 0; d < sizes.count; d++)
        label_append(&label, "%s%" PRId64, d ? separator : "", sizes.values[d]);
    return label;
}

tn_tensor *laid_out(const tn_tensor *tensor, Layout layout) {
    const tn_ints shape = tn_tensor_shape(tensor);
    tn_tensor *result;
    if (layout != STRIDED && (layout != TRANSPOSED || shape.count < 2)) {
        const bool channels_last = layout == CHANNELS_LAST && shape.count > 2;
        check(
            tn_contiguous(NULL, &result, tensor, channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS));
        return result;
    }
    int64_t strides[MAX_RANK], stride = layout == STRIDED ? 2 : 1;
    for (int inner = 0; inner < shape.count; inner++) {
        const int d = shape.count - 1 - (layout == TRANSPOSED && inner < 2 ? 1 - inner : inner);
        strides[d] = stride;
        stride *= shape.values[d];
    }
    check(tn_empty_strided(NULL, &result, shape, (tn_ints){strides, shape.count},
                           tn_tensor_dtype(tensor), tn_tensor_device(tensor)));
    check(tn_copy(NULL, result, tensor));
    return result;
}

Layout layout_of(const tn_tensor *tensor) {
    if (tn_tensor_is_contiguous(tensor, TN_CONTIGUOUS)) return CONTIGUOUS;
    if (tn_tensor_is_contiguous(tensor, TN_CHANNELS_LAST)) return CHANNELS_LAST;
    if (tn_tensor_shape(tensor).count < 2) return STRIDED;
    tn_tensor *swapped;
    check(tn_transpose(&swapped, tensor, -1, -2));
    const bool is_transposed = tn_tensor_is_contiguous(swapped, TN_CONTIGUOUS);
    tn_tensor_release(swapped);
    return is_transposed ? TRANSPOSED : STRIDED;
}

tn_tensor *main_tensor(const tn_call *call) {
    tn_tensor *found = NULL;
    for (Argument argument = {0}; next_tensor(&argument, call);) {
        const int rank = tn_tensor_shape(argument.tensor).count;
        const bool says_more =
            !found || rank > tn_tensor_shape(found).count ||
            (!is_floating(tn_tensor_dtype(found)) && is_floating(tn_tensor_dtype(argument.tensor)));
        if (says_more) found = argument.tensor;
    }
    return found;
}

void give_tensor(tn_call *call, const char *name, tn_tensor *tensor) {
    check(tn_call_set_tensor(call, name, tensor));
    tn_tensor_release(tensor);
}

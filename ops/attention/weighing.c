/* The portable profile numbers a row's keys from its first unmasked one, so that left padding moves
 * no term within a sum. Rows that start at the same key are computed together, without the keys
 * before it. */
#include "ops/attention/weighing.h"

#include "ops/attention/masking.h"
#include "ops/attention/plan.h"
#include "ops/attention/scores.h"
#include "ops/rowwise/softmax.h"
#include "runtime/graph.h"

#include <string.h>
#include <tenon/ops.h>

/* Some rows of the scores, with the values that they weigh and their place in the result. */
typedef struct Rows {
    View scores, values, result;
} Rows;

/* A bool for each score: whether the mask hides its key, and the key's weight is indeed 0. */
static tn_status find_masked_keys(Call *call, tn_tensor **masked, const View *scores,
                                  const tn_tensor *mask) {
    const tn_context *context = call->context;
    tn_tensor **largest = call_slot(call), **gap = call_slot(call), **floor = call_slot(call),
              **limit = call_slot(call), **shown = call_slot(call);
    TRY(tn_amax(context, largest, AS_TENSOR(*scores), TN_INTS(-1), true));
    TRY(tn_number_float(gap, VANISHING_GAP));
    TRY(tn_sub(context, floor, *largest, *gap, 1));
    TRY(tn_lt(context, masked, AS_TENSOR(*scores), *floor));
    if (mask->view.dtype != TN_BOOL) {
        TRY(tn_number_float(limit, HIGHEST_MASKING_VALUE));
        TRY(tn_gt(context, shown, mask, *limit));
        mask = *shown;
    }
    return tn_gt(context, masked, *masked, mask); /* vanishes, and is not shown */
}

/* The first unmasked key of each row, row-major in host memory. */
static tn_status find_first_keys(Call *call, const int64_t **first_keys, const View *scores,
                                 const tn_tensor *mask) {
    TRY(refuse_in_capture(call->context, call->device, "read the mask of portable attention"));
    tn_tensor **masked = call_slot(call), **found = call_slot(call), **on_host = call_slot(call);
    TRY(find_masked_keys(call, masked, scores, mask));
    View flags = (*masked)->view;
    flags.dtype = TN_UINT8;
    TRY(tn_argmin(call->context, found, AS_TENSOR(flags), TN_INTS(-1), false));
    const Shape *shape = &(*found)->view.shape;
    TRY(tensor_allocate(on_host, call->context, shape, row_major(shape->rank), TN_INT64,
                        (tn_device){TN_DEVICE_CPU, 0}));
    TRY(tn_copy(call->context, *on_host, *found));
    *first_keys = (const int64_t *)view_data(&(*on_host)->view);
    return TN_OK;
}

static tn_status weigh_from_key(const Call *call, Rows rows, int64_t first_key) {
    const int64_t count = size_from_end(&rows.scores, 1) - first_key;
    view_narrow(&rows.scores, rows.scores.shape.rank - 1, first_key, count);
    view_narrow(&rows.values, rows.values.shape.rank - 2, first_key, count);
    tn_tensor *weights = NULL, *result = AS_TENSOR(rows.result);
    TRY(tn_contiguous(call->context, &weights, AS_TENSOR(rows.scores), TN_CONTIGUOUS));
    tn_status status = launch_masked_softmax(call, &weights->view);
    if (status == TN_OK) status = attention_matmul(call, &result, weights, AS_TENSOR(rows.values));
    tn_tensor_release(weights);
    return status;
}

/* Narrows the scores' `dim`, and the dims that broadcasting aligns with it. */
static Rows narrowed(Rows rows, int dim, int64_t start, int64_t size) {
    if (size == rows.scores.shape.sizes[dim]) return rows;
    const int back = rows.scores.shape.rank - dim;
    view_narrow(&rows.scores, dim, start, size);
    view_narrow(&rows.result, rows.result.shape.rank - back, start, size);
    if (back > 2 && back <= rows.values.shape.rank && size_from_end(&rows.values, back) > 1)
        view_narrow(&rows.values, rows.values.shape.rank - back, start, size);
    return rows;
}

/* Cuts `dim` into runs of slices that have the same first keys, and each run along later dims. */
// NOLINTNEXTLINE(misc-no-recursion): once for each dim
static tn_status weigh_runs(const Call *call, const Rows *rows, int dim,
                            const int64_t *first_keys) {
    const Shape *shape = &rows->scores.shape;
    if (dim == shape->rank - 1) return weigh_from_key(call, *rows, *first_keys);
    const int64_t size = shape->sizes[dim], stride = shape_span(shape, dim + 1, shape->rank - 1);
    for (int64_t start = 0, end = 0; start < size; start = end) {
        const int64_t *keys = first_keys + start * stride;
        while (end < size &&
               memcmp(keys, first_keys + end * stride, (size_t)stride * sizeof *keys) == 0)
            end++;
        const Rows run = narrowed(*rows, dim, start, end - start);
        TRY(weigh_runs(call, &run, dim + 1, keys));
    }
    return TN_OK;
}

tn_status weigh_values(Call *call, const View *result, const View *scores, const View *values,
                       const tn_tensor *mask) {
    const Rows rows = {*scores, *values, *result};
    if (!mask || !skips_leading_masked_keys(call) || view_numel(scores) == 0)
        return weigh_from_key(call, rows, 0);
    const int64_t *first_keys;
    TRY(find_first_keys(call, &first_keys, scores, mask));
    return weigh_runs(call, &rows, 0, first_keys);
}

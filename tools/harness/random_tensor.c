#include "tools/harness/random_tensor.h"

static tn_status draw_reals(tn_tensor **reals, tn_ints size, Draw draw) {
    const tn_device host = tn_cpu();
    switch (draw.fill) {
    case BELOW:
        return tn_uniform(NULL, reals, size, 0, (double)draw.bound, draw.seed, TN_FLOAT64, host);
    case PROBABILITIES:
        return tn_uniform(NULL, reals, size, 0.01, 0.99, draw.seed, TN_FLOAT64, host);
    case POSITIVE: return tn_uniform(NULL, reals, size, 0.5, 2, draw.seed, TN_FLOAT64, host);
    case NEAR_ONE: return tn_normal(NULL, reals, size, 1, 0.01, draw.seed, TN_FLOAT64, host);
    case SMALL: return tn_normal(NULL, reals, size, 0, 0.01, draw.seed, TN_FLOAT64, host);
    case NORMAL: break;
    }
    return tn_normal(NULL, reals, size, 0, 1, draw.seed, TN_FLOAT64, host);
}

static tn_status draw_pattern(tn_tensor **pattern, int64_t count, tn_dtype dtype, tn_device device,
                              Draw draw) {
    if (!is_floating(dtype) && draw.fill != BELOW)
        draw = (Draw){BELOW, dtype == TN_BOOL ? 2 : 100, draw.seed};
    tn_tensor *reals = NULL, *whole = NULL, *values = NULL;
    tn_status status = draw_reals(&reals, TN_INTS(count), draw);
    if (status == TN_OK && draw.fill == BELOW) status = tn_to(NULL, &whole, reals, TN_INT64);
    if (status == TN_OK) status = tn_to(NULL, &values, whole ? whole : reals, dtype);
    if (status == TN_OK) status = tn_to_device(NULL, pattern, values, device);
    tn_tensor_release(values);
    tn_tensor_release(whole);
    tn_tensor_release(reals);
    return status;
}

static tn_status copy_pattern(tn_tensor *flat, int64_t start, const tn_tensor *pattern) {
    tn_tensor *to = NULL, *from = NULL;
    tn_status status = tn_slice(&to, flat, 0, start, start + tn_tensor_numel(pattern), 1);
    if (status == TN_OK) status = tn_slice(&from, pattern, 0, 0, tn_tensor_numel(to), 1);
    if (status == TN_OK) status = tn_copy(NULL, to, from);
    tn_tensor_release(to);
    tn_tensor_release(from);
    return status;
}

/* The values repeat, which is quicker than drawing all. The period is prime, so rows differ. */
tn_status random_tensor(tn_tensor **tensor, tn_ints shape, tn_dtype dtype, tn_device device,
                        Draw draw) {
    enum { PERIOD = 262139 };
    tn_tensor *flat = NULL, *pattern = NULL;
    *tensor = NULL;
    tn_status status = tn_empty(NULL, tensor, shape, dtype, device);
    if (status != TN_OK) return status;
    const int64_t count = tn_tensor_numel(*tensor);
    status = draw_pattern(&pattern, count < PERIOD ? count : PERIOD, dtype, device, draw);
    if (status == TN_OK) status = tn_view(&flat, *tensor, TN_INTS(count));
    for (int64_t start = 0; status == TN_OK && start < count; start += PERIOD)
        status = copy_pattern(flat, start, pattern);
    tn_tensor_release(flat);
    tn_tensor_release(pattern);
    return status;
}

#include "tests/draw.h"

static uint64_t state;

void seed_draws(uint64_t seed) {
    state = seed;
}

/* SplitMix64 */
int64_t draw_between(int64_t low, int64_t high) {
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return low + (int64_t)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

bool one_in(int n) {
    return draw_between(1, n) == 1;
}

int64_t draw_strides(int64_t *strides, tn_ints shape) {
    const Layout layout = (Layout)draw_between(0, LAYOUTS - 1);
    if (one_in(2)) return lay_out(strides, shape, layout);
    int order[MAX_RANK];
    for (int i = 0; i < shape.count; i++) {
        const int64_t other = draw_between(0, i);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
    int64_t span = 1;
    for (int i = 0; i < shape.count; i++) {
        strides[order[i]] = span + (one_in(3) ? draw_between(1, 3) : 0);
        span = strides[order[i]] * shape.values[order[i]];
    }
    return span;
}

tn_tensor *draw_layout(tn_ints shape, tn_dtype dtype) {
    int64_t strides[MAX_RANK];
    const int64_t span = draw_strides(strides, shape);
    return guarded_strided(shape, strides, span, one_in(2) ? 0 : draw_between(1, 9), dtype);
}

tn_tensor *draw_tensor(const tn_sample_tensor *wanted) {
    const tn_dtype dtype = wanted->dtype;
    const int64_t count = count_of(wanted->stored_shape);
    const double steps = tn_dtype_describe(dtype)->kind == TN_KIND_FLOAT ? 4 : 1;
    const double low = fmax(wanted->low, tn_dtype_describe(dtype)->lowest);
    const double high = fmin(wanted->high, tn_dtype_describe(dtype)->highest);
    double *values = zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] =
            (double)draw_between((int64_t)ceil(low * steps), (int64_t)(high * steps)) / steps;
    tn_tensor **expanded = slot();
    OK(tn_expand(expanded, filled(draw_layout(wanted->stored_shape, dtype), values),
                 wanted->shape));
    return *expanded;
}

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

int64_t draw_size(void) {
    if (one_in(25)) return 0;
    return one_in(4) ? draw_between(7, 40) : draw_between(1, 6);
}

Dims draw_dims(int fewest, int most, int64_t most_elements) {
    Dims dims = {.rank = (int)draw_between(fewest, most)};
    for (int64_t extent = INT64_MAX; extent > most_elements;) {
        extent = 1;
        for (int d = 0; d < dims.rank; d++) {
            dims.sizes[d] = one_in(12) ? draw_between(1, most_elements) : draw_size();
            if (dims.sizes[d] > 0 && extent <= most_elements) extent *= dims.sizes[d];
        }
    }
    return dims;
}

Dims draw_narrowing(Dims dims) {
    if (one_in(2)) return dims;
    Dims narrow = {.rank = (int)draw_between(0, dims.rank)};
    for (int d = 0; d < narrow.rank; d++)
        narrow.sizes[d] = one_in(3) ? 1 : dims.sizes[dims.rank - narrow.rank + d];
    return narrow;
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

tn_tensor *draw_tensor(Dims dims, tn_dtype dtype, double low, double high, bool writable) {
    const Dims stored = !writable && one_in(4) ? draw_narrowing(dims) : dims;
    const int64_t count = count_of(ints_of(&stored));
    const double steps = tn_dtype_describe(dtype)->kind == TN_KIND_FLOAT ? 4 : 1;
    low = fmax(low, tn_dtype_describe(dtype)->lowest);
    high = fmin(high, tn_dtype_describe(dtype)->highest);
    double *values = zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] =
            (double)draw_between((int64_t)ceil(low * steps), (int64_t)(high * steps)) / steps;
    tn_tensor **expanded = slot();
    OK(tn_expand(expanded, filled(draw_layout(ints_of(&stored), dtype), values), ints_of(&dims)));
    return *expanded;
}

#include "dispatch/sampler.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SAMPLE_SCALE = 1024 };

int64_t sample_int(const Sampler *s, int64_t low, int64_t high) {
    return max_i64(low, min_i64(high, s->caller->draw(s->caller->user, low, high)));
}

bool sample_one_in(const Sampler *s, int n) {
    return sample_int(s, 1, n) == 1;
}

tn_dtype sample_any_dtype(const Sampler *s) {
    const int count = s->caller->other_dtype_count;
    return count > 0 ? s->caller->other_dtypes[sample_int(s, 0, count - 1)] : s->dtype;
}

tn_dtype sample_dtype(const Sampler *s) {
    return sample_one_in(s, 3) ? sample_any_dtype(s) : s->dtype;
}

static int64_t sample_size(const Sampler *s) {
    if (sample_one_in(s, 25)) return 0;
    return sample_one_in(s, 4) ? sample_int(s, 7, 40) : sample_int(s, 1, 6);
}

Shape sample_shape(const Sampler *s, int fewest_dims, int most_dims, int64_t most_elements) {
    enum { ATTEMPTS = 1000 }; /* a caller's numbers need not be random */
    Shape shape = {.rank = (int)sample_int(s, fewest_dims, most_dims)};
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t extent = 1;
        for (int d = 0; d < shape.rank; d++) {
            shape.sizes[d] =
                sample_one_in(s, 12) ? sample_int(s, 1, most_elements) : sample_size(s);
            if (shape.sizes[d] > 0 && extent <= most_elements) extent *= shape.sizes[d];
        }
        if (extent <= most_elements) return shape;
    }
    for (int d = 0; d < shape.rank; d++)
        shape.sizes[d] = 1;
    return shape;
}

Shape sample_broadcastable(const Sampler *s, Shape shape) {
    if (sample_one_in(s, 2)) return shape;
    Shape narrow = {.rank = (int)sample_int(s, 0, shape.rank)};
    for (int d = 0; d < narrow.rank; d++)
        narrow.sizes[d] = sample_one_in(s, 3) ? 1 : shape.sizes[shape.rank - narrow.rank + d];
    return narrow;
}

Shape joined_shape(Shape first, Shape second) {
    for (int d = 0; d < second.rank; d++)
        first.sizes[first.rank++] = second.sizes[d];
    return first;
}

bool has_param(const Sampler *s, const char *name) {
    for (int i = 0; i < s->op->param_count; i++)
        if (strcmp(s->op->params[i].info.name, name) == 0) return true;
    return false;
}

void put_text(const Sampler *s, const char *name, const char *format, ...) {
    Text text;
    va_list values;
    va_start(values, format);
    vsnprintf(text.chars, sizeof text.chars, format, values);
    va_end(values);
    s->caller->put_text(s->caller->user, name, text.chars);
}

void put_list(const Sampler *s, const char *name, const int64_t *values, int count) {
    put_text(s, name, "%s", ints_text((tn_ints){values, count}).chars);
}

/* Not with %g, whose decimal point depends on the locale. */
void put_halves(const Sampler *s, const char *name, int low, int high) {
    const int halves = (int)sample_int(s, low, high);
    put_text(s, name, "%s%d%s", halves < 0 ? "-" : "", abs(halves) / 2, halves % 2 ? ".5" : "");
}

bool put_flag(const Sampler *s, const char *name) {
    const bool value = sample_one_in(s, 2);
    put_text(s, name, "%d", value);
    return value;
}

void put_between(const Sampler *s, const char *name, Shape shape, tn_dtype dtype, double low,
                 double high) {
    const Shape stored = sample_one_in(s, 4) ? sample_broadcastable(s, shape) : shape;
    const tn_sample_tensor tensor = {shape_ints(&shape), shape_ints(&stored), dtype, low, high};
    s->caller->put_tensor(s->caller->user, name, &tensor);
}

void put_typed(const Sampler *s, const char *name, Shape shape, tn_dtype dtype) {
    put_between(s, name, shape, dtype, -2, 2);
}

void put_floats(const Sampler *s, const char *name, Shape shape) {
    put_typed(s, name, shape, s->dtype);
}

void maybe_put_floats(const Sampler *s, const char *name, Shape shape) {
    if (!sample_one_in(s, 3)) put_floats(s, name, shape);
}

void put_positive(const Sampler *s, const char *name, Shape shape) {
    const tn_sample_tensor tensor = {shape_ints(&shape), shape_ints(&shape), s->dtype, 0.25, 2};
    s->caller->put_tensor(s->caller->user, name, &tensor);
}

tn_status tn_op_draw_sample(const tn_op_info *op, const tn_sampler *sampler) {
    TRY(REQUIRE(op));
    TRY(REQUIRE(sampler));
    if (!sampler->draw || !sampler->put_text || !sampler->put_tensor)
        return FAIL(TN_ERROR_ARGUMENT, "the sampler needs draw, put_text and put_tensor");
    if (sampler->scale < 1 || sampler->scale > MAX_SAMPLE_SCALE)
        return FAIL(TN_ERROR_ARGUMENT, "the sampler's scale must be from 1 to %d, not %d",
                    MAX_SAMPLE_SCALE, sampler->scale);
    TRY(check_storable(sampler->dtype));
    if (sampler->other_dtype_count > 0) TRY(REQUIRE(sampler->other_dtypes));
    for (int i = 0; i < sampler->other_dtype_count; i++)
        TRY(check_storable(sampler->other_dtypes[i]));
    const Op *whole = (const Op *)op;
    if (!whole->draw_sample) return FAIL(TN_ERROR_UNSUPPORTED, "%s has no samples", op->name);
    whole->draw_sample(&(Sampler){whole, sampler, sampler->dtype, sampler->scale});
    return TN_OK;
}

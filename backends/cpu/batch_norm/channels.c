#include "backends/cpu/batch_norm/channels.h"

/* Copies per-channel parameters as Values, so that the formulas can be vectorised over them. */
SPECIALISED PerChannel stage(Value *values, const PerChannel *given, int64_t first, int64_t count,
                             Value absent) {
    if (given->data)
        copy_run(values, given->data + first * given->stride, given->dtype, given->stride, count);
    else
        read_run(values, (const char *)&absent, VALUE_DTYPE, 0, count);
    return (PerChannel){(char *)values, VALUE_DTYPE, sizeof(Value)};
}

static void unstage(const PerChannel *given, const Value *values, int64_t first, int64_t count) {
    if (given->data)
        write_run(given->data + first * given->stride, given->dtype, given->stride, values, count);
}

void derive_forward(CoefficientTable table, const BatchNorm *norm, int64_t first, int64_t count) {
    Value weight[CHANNELS_AT_ONCE], bias[CHANNELS_AT_ONCE], running_mean[CHANNELS_AT_ONCE],
        running_var[CHANNELS_AT_ONCE], invstd[CHANNELS_AT_ONCE];
    const BatchNorm staged = {
        .weight = stage(weight, &norm->weight, first, count, 1),
        .bias = stage(bias, &norm->bias, first, count, 0),
        .running_mean = stage(running_mean, &norm->running_mean, first, count, 0),
        .running_var = stage(running_var, &norm->running_var, first, count, 0),
        .save_invstd = {(char *)invstd, VALUE_DTYPE, sizeof(Value)},
        .training = norm->training,
        .momentum = norm->momentum,
        .eps = norm->eps,
    };
    const int64_t per_channel = norm->outer * norm->inner;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const Partial moments = {staged.training ? table.mean[i] : 0,
                                 staged.training ? table.scale[i] : 0, per_channel};
        const Coefficients c = forward_coefficients(&staged, i, moments);
        table.mean[i] = c.mean;
        table.scale[i] = c.scale;
        table.shift[i] = c.shift;
    }
    unstage(&norm->save_mean, table.mean, first, count);
    unstage(&norm->save_invstd, invstd, first, count);
    if (!norm->training) return;
    unstage(&norm->running_mean, running_mean, first, count);
    unstage(&norm->running_var, running_var, first, count);
}

/* A place in a mapping's pattern. */
typedef struct MappingPlace {
    int64_t entry, offset;
} MappingPlace;

static MappingPlace place_at(const ChannelMapping *mapping, int64_t phase) {
    return (MappingPlace){phase / mapping->plane % mapping->period, phase % mapping->plane};
}

/* Moves on to the end of a plane or of the table, by `most` elements at most. Returns how many. */
SPECIALISED int64_t advance(MappingPlace *place, int64_t plane, int64_t period, int64_t most) {
    const int64_t length = plane == 1 ? period - place->entry : plane - place->offset;
    *place = (MappingPlace){plane == 1 || place->entry + 1 == period ? 0 : place->entry + 1, 0};
    return min_i64(length, most);
}

/* Applies `normalise` to a vector of elements from `i` on. `step` is 1 if each element has its own
 * entry in the table, and 0 if they share one. */
SPECIALISED Vector normalise_vector(tn_dtype dtype, int64_t step, const char *x,
                                    CoefficientTable table, int64_t i, int64_t left) {
    const Vector values = vector_read(dtype, x, i, left);
    if (step == 0)
        return vector_multiply_add(values - *table.mean, vector_broadcast(*table.scale),
                                   vector_broadcast(*table.shift));
    return vector_multiply_add(values - vector_read(VALUE_DTYPE, table.mean, i, left),
                               vector_read(VALUE_DTYPE, table.scale, i, left),
                               vector_read(VALUE_DTYPE, table.shift, i, left));
}

SPECIALISED void normalise_stretch(tn_dtype dtype, int64_t step, char *y, const char *x,
                                   CoefficientTable table, int64_t count, bool streams) {
    const int64_t line = line_length(dtype);
    int64_t i = 0;
    for (; i + line <= count; i += line) {
        __builtin_prefetch(x + i * dtype_size(dtype) + PREFETCH_BYTES);
#pragma GCC unroll 4
        for (int64_t j = 0; j < line; j += VECTOR_LANES)
            vector_send(dtype, y, i + j, streams,
                        normalise_vector(dtype, step, x, table, i + j, VECTOR_LANES));
    }
    for (; i + VECTOR_LANES <= count; i += VECTOR_LANES)
        vector_write(dtype, y, i, VECTOR_LANES,
                     normalise_vector(dtype, step, x, table, i, VECTOR_LANES));
    if (i < count)
        vector_write(dtype, y, i, count - i, normalise_vector(dtype, step, x, table, i, count - i));
}

SPECIALISED void normalise_as(tn_dtype dtype, ChannelMapping mapping, char *y, const char *x,
                              int64_t count, MappingPlace place) {
    for (int64_t length; count > 0; count -= length) {
        CoefficientTable table = {mapping.table.mean + place.entry,
                                  mapping.table.scale + place.entry,
                                  mapping.table.shift + place.entry, NULL};
        length = advance(&place, mapping.plane, mapping.period, count);
        if (mapping.plane == 1) {
            normalise_stretch(dtype, 1, y, x, table, length, mapping.streams);
        } else {
            Coefficients c = {*table.mean, *table.scale, *table.shift,
                              0}; /* no store aliases this */
            table = (CoefficientTable){&c.mean, &c.scale, &c.shift, NULL};
            normalise_stretch(dtype, 0, y, x, table, length, mapping.streams);
        }
        x += length * dtype_size(dtype);
        y += length * dtype_size(dtype);
    }
}

SPECIALISED void differentiate(int64_t step, const ChannelMapping *mapping, Value *dx,
                               const Value *x, const Value *dy, int64_t entry, int64_t count) {
    const CoefficientTable table = mapping->table;
    const bool training = mapping->norm->training;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = entry + i * step;
        const Coefficients c = {table.mean[at], table.scale[at], table.shift[at], table.slope[at]};
        dx[i] = input_gradient(x[i], dy[i], c, training);
    }
}

static void map_backward(const ChannelMapping *mapping, int64_t first, int64_t count,
                         MappingPlace place) {
    const BatchNorm *norm = mapping->norm;
    const int64_t size = dtype_size(norm->dtype);
    RunBuffer inputs, gradients;
    const Value *x = read_run(inputs.values, norm->input + first * size, norm->dtype, size, count);
    const Value *dy =
        read_run(gradients.values, norm->grad_out + first * size, norm->dtype, size, count);
    Value *dx = run_target(inputs.values, norm->output + first * size, norm->dtype, size);
    for (int64_t i = 0, length; i < count; i += length) {
        const int64_t entry = place.entry;
        length = advance(&place, mapping->plane, mapping->period, count - i);
        if (mapping->plane == 1)
            differentiate(1, mapping, dx + i, x + i, dy + i, entry, length);
        else
            differentiate(0, mapping, dx + i, x + i, dy + i, entry, length);
    }
    write_run(norm->output + first * size, norm->dtype, size, dx, count);
}

static void map_forward(const ChannelMapping *mapping, int64_t first, int64_t count,
                        MappingPlace place) {
    const tn_dtype dtype = mapping->norm->dtype;
    const char *x = mapping->norm->input + first * dtype_size(dtype);
    char *y = mapping->norm->output + first * dtype_size(dtype);
    RunBuffer buffer;
    if (!is_direct(dtype))
        x = (const char *)read_run(buffer.values, x, dtype, dtype_size(dtype), count);
    char *target = is_direct(dtype) ? y : (char *)buffer.values;
    AS_DIRECT(direct_dtype(dtype), normalise_as, *mapping, target, x, count, place);
    if (target != y) write_run(y, dtype, dtype_size(dtype), buffer.values, count);
}

void map_elements(const ChannelMapping *mapping, int64_t first, int64_t count, int64_t phase) {
    const int64_t step = mapping->backward || !is_direct(mapping->norm->dtype) ? RUN : count;
    for (int64_t i = 0; i < count; i += step)
        (mapping->backward ? map_backward : map_forward)(
            mapping, first + i, min_i64(step, count - i), place_at(mapping, phase + i));
    finish_streaming(mapping->streams);
}

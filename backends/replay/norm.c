/* layer_norm, group_norm and rms_norm. */
#include "backends/replay/rows.h"

static Reduced row_moments(Replay r, const Rowwise *rows) {
    const Reducer on_cpu = {UPDATE_WELFORD_RECIPROCAL,
                            rows->dtype == TN_FLOAT16 ? UPDATE_WELFORD : UPDATE_WELFORD_UNFUSED,
                            COMBINE_VECTORS, COMBINE_LANES, 3};
    static const Reducer packed = {UPDATE_WELFORD_RECIPROCAL, UPDATE_WELFORD_RECIPROCAL,
                                   COMBINE_SHARES, COMBINE_SHARES, 3};
    PlannedReduction planned =
        row_reduction(r, sum_reducer, all_rows(rows, rows->input), rows->length);
    switch (rowwise_plan(r)->variant) {
    case ROWWISE_CPU:
    case ROWWISE_CPU_COLUMNS: planned.reducer = on_cpu; break;
    case ROWWISE_GPU: planned.reducer = welford_reducer; break;
    case ROWWISE_GPU_PACKED: planned.reducer = packed; break;
    case ROWWISE_PORTABLE: return two_pass_moments(r, planned);
    }
    return reduced(r, planned);
}

/* In a group norm, the GPU takes eps in the input's dtype, and the CPU as a double. */
static Elements inverse_deviation(Replay r, const Rowwise *rows, Elements squares) {
    const Elements variance = divided(r, squares, number((double)rows->length)),
                   eps = number(rows->eps);
    if (!rows->is_group_norm || has_portable_rows(r))
        return inverse_root(r, added(r, variance, eps));
    if (has_gpu_rows(r)) return inverse_root(r, added(r, variance, rounded(r, rows->dtype, eps)));
    const Replay wide = in_dtype(r, TN_FLOAT64);
    return rounded(r, r.dtype, inverse_root(wide, added(wide, variance, eps)));
}

/* Each plane gets one scale and one shift. */
static void scale_planes(Replay r, const Rowwise *rows, Elements mean, Elements rstd) {
    const int64_t planes = rows->length / rows->plane;
    const Elements scale = multiplied(r, repeated(rstd, planes), affine(rows, rows->weight, 1));
    const Elements shift =
        multiplied_and_added(has_gpu_rows(r) ? unfused(r) : r, negated(r, scale),
                             repeated(mean, planes), affine(rows, rows->bias, 0));
    map_into(r, all_rows(rows, rows->output), FUNCTION_multiply_add,
             INPUTS(all_rows(rows, rows->input), repeated(scale, rows->plane),
                    repeated(shift, rows->plane)));
}

/* GroupNorm1dForward, in ATen's native/cuda/group_norm_kernel.cu */
static void centre_then_scale(Replay r, const Rowwise *rows, Elements mean, Elements rstd) {
    const Elements first = rows->weight ? along(rows, rstd) : number(1),
                   second = rows->weight ? affine(rows, rows->weight, 1) : along(rows, rstd);
    map_into(r, all_rows(rows, rows->output), FUNCTION_normalise,
             INPUTS(all_rows(rows, rows->input), along(rows, mean), first, second,
                    affine(rows, rows->bias, -0.0)));
}

void replay_layer_norm(Replay r, const Rowwise *rows) {
    const Elements x = all_rows(rows, rows->input), y = all_rows(rows, rows->output);
    const Elements weight = affine(rows, rows->weight, 1),
                   bias = affine(rows, rows->bias,
                                 rowwise_plan(r)->variant == ROWWISE_GPU_PACKED ? -0.0 : 0);
    const bool on_gpu = has_gpu_rows(r), is_portable = has_portable_rows(r);
    const bool is_half = is_16_bit_float(rows->dtype) && !is_portable;
    const Reduced moments = row_moments(r, rows);
    const Elements mean = moments.first, rstd = inverse_deviation(r, rows, moments.second);
    /* PyTorch keeps the statistics in 16 bits in the GPU's group norm and in the CPU's layer norm.
     */
    const bool narrows =
        is_half && on_gpu == rows->is_group_norm && (on_gpu || rows->affine_dtype != TN_FLOAT32);
    const Elements kept_mean = rounded(r, narrows ? rows->dtype : r.dtype, mean),
                   kept_rstd = rounded(r, kept_mean.dtype, rstd);
    if (is_portable) {
        map_into(r, y, FUNCTION_normalise,
                 INPUTS(x, along(rows, mean), along(rows, rstd), repeated(weight, rows->plane),
                        repeated(bias, rows->plane)));
    } else if (rows->is_group_norm && ((on_gpu && rows->plane == 1) || !rows->affine_dtype)) {
        centre_then_scale(r, rows, kept_mean, kept_rstd);
    } else if (rows->is_group_norm) {
        scale_planes(r, rows, kept_mean, kept_rstd);
    } else if (is_half && !on_gpu) {
        const Elements shift = multiplied(r, negated(r, rstd), mean);
        map_into(r, y, FUNCTION_multiply_add_twice,
                 INPUTS(x, along(rows, rstd), along(rows, shift), weight, bias));
    } else if (rows->weight) {
        map_into(r, y, FUNCTION_normalise,
                 INPUTS(x, along(rows, mean), along(rows, rstd), weight, bias));
    } else {
        map_into(r, y, FUNCTION_normalise,
                 INPUTS(x, along(rows, mean), number(1), along(rows, rstd), bias));
    }
    store(r, row_statistic(rows, rows->centre), kept_mean);
    store(r, row_statistic(rows, rows->rstd), kept_rstd);
}

static Elements mean_square(Replay r, const Rowwise *rows, Elements x) {
    const Elements count = number((double)rows->length);
    switch (rowwise_plan(r)->variant) {
    case ROWWISE_CPU:
    case ROWWISE_CPU_COLUMNS: return divided(r, row_sums(r, rows, multiplied(r, x, x)), count);
    case ROWWISE_GPU_PACKED:
    case ROWWISE_PORTABLE:
        return divided(r, reduced(r, row_reduction(r, squares_reducer, x, rows->length)).first,
                       count);
    case ROWWISE_GPU: break;
    }
    const Reduced moments = reduced(r, row_reduction(r, welford_reducer, x, rows->length));
    return multiplied_and_added(r, moments.first, moments.first, divided(r, moments.second, count));
}

void replay_rms_norm(Replay r, const Rowwise *rows) {
    const Elements x = all_rows(rows, rows->input);
    const Elements rstd = inverse_root(r, added(r, mean_square(r, rows, x), number(rows->eps)));
    /* Adding -0 changes nothing, while the portable profile's +0 makes a zero positive. */
    const Elements bias = number(has_portable_rows(r) ? 0 : -0.0);
    map_into(r, all_rows(rows, rows->output), FUNCTION_normalise,
             INPUTS(x, number(0), along(rows, rstd), affine(rows, rows->weight, 1), bias));
    store(r, row_statistic(rows, rows->rstd), rstd);
}

/* layer_norm with its backward op, group_norm and rms_norm. */
#include "backends/replay/rows.h"

static Rule moments_rule(int recipe, tn_dtype dtype) {
    const Rule on_cpu = {STEP_WELFORD_RECIPROCAL,
                         dtype == TN_FLOAT16 ? STEP_WELFORD : STEP_WELFORD_UNFUSED, BLEND_VECTORS,
                         BLEND_LANES, 3};
    static const Rule packed = {STEP_WELFORD_RECIPROCAL, STEP_WELFORD_RECIPROCAL, BLEND_SHARES,
                                BLEND_SHARES, 3};
    return !is_gpu_recipe(recipe) ? on_cpu : recipe == RECIPE_GPU_PACKED ? packed : welford_rule;
}

static Elements inverse_deviation(Replay r, const Rowwise *rows, Elements squares) {
    return inverse_root(
        r, added(r, divided(r, squares, number((double)rows->length)), number(rows->eps)));
}

/* Each plane gets one scale and one shift. */
static void scale_planes(Replay r, const Rowwise *rows, Elements mean, Elements rstd) {
    const int64_t planes = rows->length / rows->plane;
    const Elements scale = multiplied(r, repeated(rstd, planes), affine(rows, rows->weight, 1));
    const Elements shift = multiplied_and_added(r, negated(r, scale), repeated(mean, planes),
                                                affine(rows, rows->bias, 0));
    map_into(r, all_rows(rows, rows->output), FUNCTION_multiply_add,
             INPUTS(all_rows(rows, rows->input), repeated(scale, rows->plane),
                    repeated(shift, rows->plane)));
}

void replay_layer_norm(Replay r, const Rowwise *rows) {
    const Elements x = all_rows(rows, rows->input), y = all_rows(rows, rows->output);
    const Elements weight = affine(rows, rows->weight, 1),
                   bias = affine(rows, rows->bias, r.plan->formula == RECIPE_GPU_PACKED ? -0.0 : 0);
    const bool on_gpu = is_gpu_recipe(r.plan->formula), is_half = is_16_bit_float(rows->dtype);
    const Folded moments =
        folded(r, folding_of_rows(r, moments_rule(r.plan->formula, rows->dtype), x, rows->length));
    const Elements mean = moments.first, rstd = inverse_deviation(r, rows, moments.second);
    /* PyTorch keeps the statistics in 16 bits in the GPU's group norm and in the CPU's layer norm.
     */
    const bool narrows =
        is_half && on_gpu == rows->is_group_norm && (on_gpu || rows->affine_dtype != TN_FLOAT32);
    const Elements kept_mean = rounded(r, narrows ? rows->dtype : r.dtype, mean),
                   kept_rstd = rounded(r, kept_mean.dtype, rstd);
    if (rows->is_group_norm) {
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
    if (!is_gpu_recipe(r.plan->formula))
        return divided(r, row_sums(r, rows, multiplied(r, x, x)), count);
    if (r.plan->formula == RECIPE_GPU_PACKED)
        return divided(r, folded(r, folding_of_rows(r, squares_rule, x, rows->length)).first,
                       count);
    const Folded moments = folded(r, folding_of_rows(r, welford_rule, x, rows->length));
    return multiplied_and_added(r, moments.first, moments.first, divided(r, moments.second, count));
}

void replay_rms_norm(Replay r, const Rowwise *rows) {
    const Elements x = all_rows(rows, rows->input);
    const Elements rstd = inverse_root(r, added(r, mean_square(r, rows, x), number(rows->eps)));
    map_into(r, all_rows(rows, rows->output), FUNCTION_normalise,
             INPUTS(x, number(0), along(rows, rstd), affine(rows, rows->weight, 1), number(-0.0)));
}

void replay_layer_norm_backward(Replay r, const Rowwise *rows) {
    const Elements x = rounded(r, r.dtype, all_rows(rows, rows->input)),
                   count = number((double)rows->length);
    const Elements dy =
        multiplied(r, all_rows(rows, rows->gradient), affine(rows, rows->weight, 1));
    const Elements mean = row_statistic(rows, rows->centre), rstd = row_statistic(rows, rows->rstd);
    Folding folding = folding_of_rows(r, pair_rule, x, rows->length);
    folding.gradient = dy.data;
    folding.centres = mean;
    const Folded sums = folded(r, folding);
    const Elements slope = multiplied(r, multiplied(r, divided(r, sums.second, count), rstd), rstd);
    map_into(r, all_rows(rows, rows->output), FUNCTION_project_then_centre,
             INPUTS(dy, x, along(rows, mean), along(rows, slope),
                    along(rows, divided(r, sums.first, count)), along(rows, rstd)));
}

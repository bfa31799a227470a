/* The backward ops of layer_norm, group_norm and rms_norm. The GPU's formulas are those of ATen's
 * native/cuda/layer_norm_kernel.cu and group_norm_kernel.cu. */
#include "backends/replay/rows.h"

static Elements centres(const Rowwise *rows) {
    return or_else(row_statistic(rows, rows->centre), 0);
}

static Elements weighted_gradient(Replay r, const Rowwise *rows) {
    return multiplied(r, all_rows(rows, rows->gradient),
                      repeated(affine(rows, rows->weight, 1), rows->plane));
}

/* `values` written out `count` long, for a reduction to read. */
static Elements spelt_out(Replay r, Elements values, int64_t count) {
    const Elements all = temporary(r, count);
    store(r, all, values);
    return all;
}

static Replay across_planes(Replay r, SumPlan *sums) {
    *sums = *r.sums;
    sums->order = rowwise_plan(r)->across_planes;
    return with_sums(r, sums);
}

/* Each plane's sum of dy, and its sum of dy * (x - centre). */
static Reduced plane_sums(Replay r, const Rowwise *rows, Elements centre) {
    PlannedReduction planned =
        row_reduction(r, pair_reducer, all_rows(rows, rows->input), rows->plane);
    planned.gradient = rows->gradient;
    planned.centres = centre;
    return reduced(r, planned);
}

static void centred_backward(Replay r, const Rowwise *rows) {
    const Elements x = rounded(r, r.dtype, all_rows(rows, rows->input)),
                   dy = weighted_gradient(r, rows), count = number((double)rows->length);
    const Elements mean = centres(rows), rstd = row_statistic(rows, rows->rstd);
    PlannedReduction planned = row_reduction(r, pair_reducer, x, rows->length);
    planned.gradient = dy.data;
    planned.centres = mean;
    const Reduced sums = reduced(r, planned);
    const Elements slope = multiplied(r, multiplied(r, divided(r, sums.second, count), rstd), rstd),
                   mean_of_dy = rows->centre ? divided(r, sums.first, count) : number(0);
    map_into(has_portable_rows(r) ? unfused(r) : r, all_rows(rows, rows->output),
             FUNCTION_project_then_centre,
             INPUTS(dy, x, along(rows, mean), along(rows, slope), along(rows, mean_of_dy),
                    along(rows, rstd)));
}

static Elements deviations_times(Replay r, const Rowwise *rows, Elements first, Elements second) {
    return mapped(r, FUNCTION_normalise,
                  INPUTS(all_rows(rows, rows->input), along(rows, centres(rows)), first, second,
                         number(-0.0)));
}

/* compute_gI */
static void gpu_backward(Replay r, const Rowwise *rows) {
    const Elements dy = all_rows(rows, rows->gradient), weight = affine(rows, rows->weight, 1),
                   rstd = row_statistic(rows, rows->rstd), count = number((double)rows->length);
    const Elements weighted = weighted_gradient(r, rows);
    const Elements dot =
        row_dots(r, deviations_times(r, rows, weighted, number(1)),
                 spelt_out(r, along(rows, rstd), element_count(&dy)), rows->length);
    const Elements total = rows->centre ? row_sums(r, rows, weighted) : number(0);
    const Elements along_x =
        deviations_times(r, rows, along(rows, rstd), along(rows, negated(r, dot)));
    const Elements across = multiplied_and_added(r, multiplied(r, count, weight), dy, along_x);
    const Elements scale = multiplied(r, divided(r, number(1), count), rstd);
    map_into(r, all_rows(rows, rows->output), FUNCTION_normalise,
             INPUTS(across, along(rows, total), along(rows, scale), number(1), number(-0.0)));
}

/* ComputeBackwardFusedParamsCUDAKernel: the gradient is c1 * dy + c2 * x + c3. */
static void gpu_group_backward(Replay r, const Rowwise *rows) {
    const int64_t planes = rows->length / rows->plane;
    const Elements mean = centres(rows), rstd = row_statistic(rows, rows->rstd),
                   weight = affine(rows, rows->weight, 1);
    Reduced sums = plane_sums(r, rows, number(0));
    SumPlan across;
    const Replay outer = across_planes(r, &across);
    /* Compute1dBackwardFusedParamsCUDAKernel multiplies dy and x in their own dtype. With no weight
     * between them, that fuses with the sum. */
    if (rows->plane == 1)
        sums.second = rounded(r, sums.first.dtype, rounded(r, rows->dtype, sums.second));
    const bool fuses = rows->plane == 1 && !rows->weight && !is_16_bit_float(rows->dtype);
    const Elements weights = spelt_out(in_dtype(r, sums.first.dtype), weight, rows->rows * planes);
    const Elements total = row_dots(outer, sums.first, weights, planes),
                   dot = fuses ? row_dots(outer, all_rows(rows, rows->input),
                                          all_rows(rows, rows->gradient), planes)
                               : row_dots(outer, sums.second, weights, planes);
    const Elements share = divided(r, number(1), number((double)rows->length));
    Elements c2 = multiplied_and_added(r, total, mean, negated(r, dot));
    for (int i = 0; i < 3; i++)
        c2 = multiplied(r, c2, rstd);
    c2 = multiplied(r, c2, share);
    const Elements c1 = multiplied(r, repeated(rstd, planes), weight),
                   c3 = multiplied_and_added(
                       r, negated(r, c2), mean,
                       negated(r, multiplied(r, multiplied(r, total, rstd), share)));
    map_into(r, all_rows(rows, rows->output), FUNCTION_multiply_add_twice,
             INPUTS(repeated(c1, rows->plane), all_rows(rows, rows->gradient),
                    multiplied(r, along(rows, c2), all_rows(rows, rows->input)), number(1),
                    along(rows, c3)));
}

void replay_norm_backward(Replay r, const Rowwise *rows) {
    if (!has_gpu_rows(r))
        centred_backward(r, rows);
    else if (rows->is_group_norm)
        gpu_group_backward(r, rows);
    else
        gpu_backward(r, rows);
}

/* Reduces a dense [samples, entries] array over its samples. */
static PlannedReduction over_samples(Replay r, const Rowwise *rows, Reducer reducer,
                                     Elements terms) {
    const int64_t entries = affine_count(rows), size = dtype_size(terms.dtype);
    PlannedReduction planned = row_reduction(r, reducer, terms, entries);
    planned.input = spaced(terms.data, terms.dtype, rows->rows / rows->groups, entries * size);
    planned.starts = spaced(NULL, terms.dtype, entries, size);
    return planned;
}

static Elements sample_sums(Replay r, const Rowwise *rows, Elements terms) {
    return reduced(r, over_samples(r, rows, sum_reducer, terms)).first;
}

/* For each plane: its sum of dy, and a second number that its rstd is still to multiply. */
static Reduced gpu_plane_terms(Replay r, const Rowwise *rows) {
    const Elements x = all_rows(rows, rows->input), dy = all_rows(rows, rows->gradient);
    if (!rows->is_group_norm)
        return (Reduced){dy, .second = deviations_times(r, rows, dy, number(1))};
    const Elements minus_mean = repeated(negated(r, centres(rows)), rows->length / rows->plane);
    if (rows->plane == 1)
        return (Reduced){dy,
                         .second = multiplied_and_added(r, dy, x, multiplied(r, dy, minus_mean))};
    const Reduced sums = plane_sums(r, rows, number(0));
    return (Reduced){sums.first,
                     .second = multiplied_and_added(r, sums.first, minus_mean, sums.second)};
}

void replay_affine_gradients(Replay r, const Rowwise *rows) {
    const int64_t planes = rows->length / rows->plane;
    const Elements rstd = repeated(row_statistic(rows, rows->rstd), planes);
    SumPlan sums;
    const Replay outer = rows->plane > 1 ? across_planes(r, &sums) : r;
    Reduced terms = {all_rows(rows, rows->gradient), .second = number(0)};
    Elements for_weight;
    if (has_gpu_rows(r)) {
        terms = gpu_plane_terms(r, rows);
        PlannedReduction planned = over_samples(outer, rows, pair_reducer, terms.second);
        planned.gradient = spelt_out(r, rstd, rows->rows * planes).data;
        for_weight = reduced(outer, planned).second;
    } else if (rows->plane > 1) {
        terms = plane_sums(r, rows, repeated(centres(rows), planes));
        for_weight = sample_sums(outer, rows, multiplied(r, terms.second, rstd));
    } else {
        for_weight = sample_sums(outer, rows, deviations_times(r, rows, rstd, terms.first));
    }
    const Elements for_bias = rows->grad_bias ? sample_sums(outer, rows, terms.first) : number(0);
    /* Adding 0 makes a zero positive, as the portable profile promises of a sum. */
    map_into(r, dense(rows->grad_weight, rows->affine_dtype, affine_count(rows)), FUNCTION_add,
             INPUTS(for_weight, number(0)));
    map_into(r, dense(rows->grad_bias, rows->affine_dtype, affine_count(rows)), FUNCTION_add,
             INPUTS(for_bias, number(0)));
}

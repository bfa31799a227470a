#include "backends/replay/channels.h"

/* For each channel: its statistics, and the sums of dy and of dy * (x - mean). */
typedef struct Channels {
    Elements mean, invstd, weight, sum, dot;
} Channels;

static const BatchNormBackwardPlan *backward_plan(Replay r) {
    return r.launch->plan;
}

/* Whether a GPU takes the sums in one kernel, and the input's gradient in another. */
static bool has_two_kernels(Replay r) {
    const BatchNormBackwardVariant variant = backward_plan(r)->variant;
    return variant == BN_BACKWARD_GPU_COLUMNS || variant == BN_BACKWARD_GPU_STRIDED;
}

static Elements running_invstd(Replay r, const BatchNorm *norm) {
    const BatchNormBackwardVariant variant = backward_plan(r)->variant;
    const Elements variance = per_channel(norm, &norm->running_var);
    if (has_two_kernels(r) || variant == BN_BACKWARD_PORTABLE)
        return running_statistics(r, norm).invstd;
    const Replay wide = variant == BN_BACKWARD_GPU ? r : in_dtype(r, TN_FLOAT64);
    const Elements padded = added(wide, variance, number(norm->eps));
    return rounded(r, r.dtype, divided(wide, number(1), mapped(wide, FUNCTION_sqrt, &padded)));
}

static Channels channels_of(Replay r, const BatchNorm *norm) {
    const BatchNormBackwardVariant variant = backward_plan(r)->variant;
    const bool is_saved = norm->training || (has_two_kernels(r) && norm->save_mean.data);
    PlannedReduction planned = channel_reduction(r, pair_reducer, norm);
    planned.gradient = norm->grad_out;
    planned.centres = per_channel(norm, is_saved ? &norm->save_mean : &norm->running_mean);
    if ((variant == BN_BACKWARD_GPU || variant == BN_BACKWARD_GPU_STRIDED) &&
        is_16_bit_float(norm->dtype))
        planned.narrowing = norm->dtype;
    const Reduced sums = variant == BN_BACKWARD_CUDNN_COLUMNS
                             ? cudnn_column_gradient_sums(r, planned)
                             : reduced(r, planned);
    Channels c = {planned.centres,
                  is_saved ? per_channel(norm, &norm->save_invstd) : running_invstd(r, norm),
                  weight_of(norm), sums.first, sums.second};
    if (variant == BN_BACKWARD_CPU_COLUMNS) {
        c.sum = rounded(r, r.dtype, c.sum);
        c.dot = rounded(r, r.dtype, c.dot);
    }
    return c;
}

static void gpu_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const Elements dx = whole(norm, norm->output), dy = whole(norm, norm->grad_out),
                   x = whole(norm, norm->input);
    const Elements share = divided(r, number(1), number((double)channel_length(norm)));
    const Elements scale = spread(norm, multiplied(r, c->weight, c->invstd));
    if (!norm->training && has_two_kernels(r)) {
        map_into(
            unfused(r), dx, FUNCTION_normalise,
            INPUTS(dy, number(0), spread(norm, c->weight), spread(norm, c->invstd), number(-0.0)));
    } else if (!norm->training) {
        map_into(r, dx, FUNCTION_mul, INPUTS(dy, scale));
    } else if (has_two_kernels(r)) {
        const Elements slope =
            multiplied(r, multiplied(r, multiplied(r, c->invstd, c->invstd), c->dot), share);
        map_into(r, dx, FUNCTION_centre_then_project,
                 INPUTS(dy, x, spread(norm, c->mean), spread(norm, slope), spread(norm, c->sum),
                        negated(r, share), scale, number(1)));
    } else {
        const Elements slope =
            multiplied(r, multiplied(r, multiplied(r, c->dot, share), c->invstd), c->invstd);
        map_into(r, dx, FUNCTION_project_then_centre,
                 INPUTS(dy, x, spread(norm, c->mean), spread(norm, slope),
                        spread(norm, multiplied(r, c->sum, share)), scale));
    }
}

/* What cuDNN's formulas share. All but `share` have a value for each channel. */
typedef struct CudnnTerms {
    Elements share, centre, scale, slope;
} CudnnTerms;

static CudnnTerms cudnn_terms(Replay r, const BatchNorm *norm, const Channels *c) {
    const Elements share = divided(r, number(1), number((double)channel_length(norm)));
    return (CudnnTerms){
        share, multiplied(r, c->sum, share), multiplied(r, c->weight, c->invstd),
        multiplied(r, multiplied(r, multiplied(r, c->dot, c->invstd), c->invstd), share)};
}

/* Each term is scaled before they are added. The kernel that reads pairs of halves does not centre
 * the input, but moves its mean into the constant term. */
static void cudnn_small_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const Elements dx = whole(norm, norm->output), dy = whole(norm, norm->grad_out),
                   x = whole(norm, norm->input);
    const CudnnTerms t = cudnn_terms(r, norm, c);
    const Elements scale = spread(norm, t.scale), slope = multiplied(r, t.slope, t.scale),
                   offset = negated(r, t.centre);
    if (r.sums->order.kind != ORDER_TREE || r.sums->order.tree.vector_width == 1) {
        map_into(r, dx, FUNCTION_centre_then_project,
                 INPUTS(spread(norm, multiplied(r, offset, t.scale)), x, spread(norm, c->mean),
                        spread(norm, slope), dy, scale, number(1), number(1)));
        return;
    }
    const Elements constant =
                       multiplied(r, multiplied_and_added(r, t.slope, c->mean, offset), t.scale),
                   varying = multiplied_and_added(
                       r, dy, scale, multiplied(r, x, spread(norm, negated(r, slope))));
    map_into(r, dx, FUNCTION_add, INPUTS(varying, spread(norm, constant)));
}

static void cudnn_large_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const CudnnTerms t = cudnn_terms(r, norm, c);
    const Elements slope =
        multiplied(r, multiplied(r, multiplied(r, c->dot, t.share), c->invstd), c->invstd);
    const Elements unweighted =
        mapped(r, FUNCTION_project_then_centre,
               INPUTS(whole(norm, norm->grad_out), whole(norm, norm->input), spread(norm, c->mean),
                      spread(norm, slope), spread(norm, t.centre), spread(norm, c->invstd)));
    map_into(r, whole(norm, norm->output), FUNCTION_mul,
             INPUTS(unweighted, spread(norm, c->weight)));
}

/* Only the kernel that takes several rounds subtracts the gradient's mean with an FMA. */
static void cudnn_column_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const CudnnTerms t = cudnn_terms(r, norm, c);
    const bool fuses = r.sums->order.kind == ORDER_TREE && r.sums->order.tree.row_groups.turns > 1;
    map_into(r, whole(norm, norm->output), FUNCTION_centre_then_project,
             INPUTS(whole(norm, norm->grad_out), whole(norm, norm->input), spread(norm, c->mean),
                    spread(norm, t.slope), spread(norm, fuses ? c->sum : t.centre),
                    fuses ? negated(r, t.share) : number(-1), spread(norm, t.scale), number(1)));
}

static void cudnn_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const BatchNormBackwardVariant variant = backward_plan(r)->variant;
    if (!norm->training)
        gpu_input_gradient(r, norm, c);
    else if (variant == BN_BACKWARD_CUDNN_COLUMNS)
        cudnn_column_input_gradient(r, norm, c);
    else if (variant == BN_BACKWARD_CUDNN_LARGE)
        cudnn_large_input_gradient(r, norm, c);
    else
        cudnn_small_input_gradient(r, norm, c);
}

static void cpu_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const Elements dx = whole(norm, norm->output), dy = whole(norm, norm->grad_out),
                   x = whole(norm, norm->input);
    const Elements count = number((double)channel_length(norm));
    const Elements invstd = spread(norm, c->invstd), weight = spread(norm, c->weight);
    if (!norm->training) {
        map_into(unfused(r), dx, FUNCTION_normalise,
                 INPUTS(dy, number(0), invstd, weight, number(-0.0)));
        return;
    }
    const Elements slope =
        divided(r, multiplied(r, multiplied(r, c->dot, c->invstd), c->invstd), count);
    const Elements centre = rounded(r, r.dtype, divided(in_dtype(r, c->sum.dtype), c->sum, count));
    for (Segment s = {0}; next_segment(&s, backward_plan(r)->tails, element_count(&dx));)
        map_into(within(s.is_tail ? unfused(r) : r, s, 1), dx, FUNCTION_centre_then_project,
                 INPUTS(dy, x, spread(norm, c->mean), spread(norm, slope), spread(norm, centre),
                        number(-1), invstd, weight));
}

static void portable_input_gradient(Replay r, const BatchNorm *norm, const Channels *c) {
    const Elements dx = whole(norm, norm->output), dy = whole(norm, norm->grad_out),
                   count = number((double)channel_length(norm));
    const Elements scale = spread(norm, multiplied(r, c->invstd, c->weight));
    if (!norm->training) {
        map_into(r, dx, FUNCTION_mul, INPUTS(dy, scale));
        return;
    }
    const Elements slope =
        multiplied(r, multiplied(r, divided(r, c->dot, count), c->invstd), c->invstd);
    map_into(unfused(r), dx, FUNCTION_project_then_centre,
             INPUTS(dy, whole(norm, norm->input), spread(norm, c->mean), spread(norm, slope),
                    spread(norm, divided(r, c->sum, count)), scale));
}

tn_status replay_batch_norm_backward(Launch *launch, const void *problem) {
    const BatchNorm *norm = problem;
    const BatchNormBackwardPlan *plan = launch->plan;
    const bool is_portable = plan->variant == BN_BACKWARD_PORTABLE;
    tn_status status;
    Replay r =
        with_sums(replay_start(launch, &status, norm->dtype, plan->sums.fma, plan->math_function),
                  &plan->sums);
    const bool is_on_cpu =
        plan->variant == BN_BACKWARD_CPU || plan->variant == BN_BACKWARD_CPU_COLUMNS;
    if (!is_on_cpu && !is_portable) r = as_wide_as_accumulator(r);
    const Channels c = channels_of(r, norm);
    switch (plan->variant) {
    case BN_BACKWARD_CPU:
    case BN_BACKWARD_CPU_COLUMNS: cpu_input_gradient(r, norm, &c); break;
    case BN_BACKWARD_GPU:
    case BN_BACKWARD_GPU_STRIDED:
    case BN_BACKWARD_GPU_COLUMNS: gpu_input_gradient(r, norm, &c); break;
    case BN_BACKWARD_CUDNN:
    case BN_BACKWARD_CUDNN_LARGE:
    case BN_BACKWARD_CUDNN_COLUMNS: cudnn_input_gradient(r, norm, &c); break;
    case BN_BACKWARD_PORTABLE: portable_input_gradient(r, norm, &c); break;
    }
    map_into(is_portable ? r : in_dtype(r, c.dot.dtype), per_channel(norm, &norm->grad_weight),
             FUNCTION_mul, INPUTS(c.dot, c.invstd));
    store(r, per_channel(norm, &norm->grad_bias), c.sum);
    launch->kernel = is_portable ? "portable_batch_norm_backward" : "replay_batch_norm_backward";
    return status;
}

/* Which procedure carries out a family's plans. Some families need only one of the executor's
 * kernels. */
#include "backends/replay/rows.h"
#include "dispatch/promotion.h"
#include "ops/cast/problem.h"
#include "ops/conv/plan.h"
#include "ops/conv/problem.h"
#include "ops/gemm/problem.h"
#include "ops/interpolate/problem.h"
#include "ops/pointwise/plan.h"
#include "ops/scan/plan.h"
#include "ops/scan/problem.h"

static tn_status run_executor(Launch *launch, Family family, const void *problem) {
    return launch_on(launch->executor, launch, family, value_dtype_of(launch), problem);
}

static tn_status canonicalise_dense(Launch *launch, const char *data, tn_dtype dtype,
                                    int64_t count) {
    tn_status status;
    canonicalise_nans(replay_start(launch, &status, dtype, FUSES_ALL, MATH_PORTABLE),
                      dense(data, dtype, count));
    return status;
}

/* c10::convert reaches the narrow floating dtypes by way of float32. */
static tn_status replay_cast(Launch *launch, const void *problem) {
    const PointwisePlan *plan = launch->plan;
    Conversion conversion = *(const Conversion *)problem;
    conversion.cast = plan->cast;
    conversion.canonicalises_nans = plan->variant == POINTWISE_PORTABLE;
    const tn_dtype to = conversion.loop.operands[0].dtype;
    const bool via_float32 =
        plan->variant != POINTWISE_PORTABLE && is_floating(to) && to != TN_FLOAT64;
    return launch_on(launch->native, launch, FAMILY_CAST,
                     via_float32 ? TN_FLOAT32 : launch->accumulator, &conversion);
}

static tn_status replay_gemm(Launch *launch, const void *problem) {
    const GemmPlan *plan = launch->plan;
    if (!plan->is_portable) return run_executor(launch, FAMILY_GEMM, problem);
    /* A portable `mma` is an ordinary GEMM, whose plan truncates the inputs. */
    Gemm gemm = *(const Gemm *)problem;
    gemm.is_mma = false;
    launch->has_canonical_nans = false;
    TRY(run_executor(launch, FAMILY_GEMM, &gemm));
    if (launch->has_canonical_nans) return TN_OK;
    return canonicalise_dense(launch, gemm.output, gemm.output_dtype, gemm.batch * gemm.m * gemm.n);
}

static tn_status replay_grouped_gemm(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_GROUPED_GEMM, problem);
}

static tn_status replay_scaled_gemm(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_SCALED_GEMM, problem);
}

static tn_status replay_conv(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    const ConvPlan *plan = launch->plan;
    TRY(run_executor(launch, FAMILY_CONV, conv));
    if (!plan->gemm.is_portable) return TN_OK;
    return canonicalise_dense(launch, conv_target(conv)->data, conv->dtype,
                              feature_count(conv_target(conv)));
}

/* A pairwise scan canonicalises its NaNs as it writes them. */
static tn_status replay_scan(Launch *launch, const void *problem) {
    const Scan *scan = problem;
    const ScanPlan *plan = launch->plan;
    TRY(run_executor(launch, FAMILY_SCAN, scan));
    if (!plan->is_portable || !scan->multiplies) return TN_OK;
    return canonicalise_dense(launch, scan->output, scan->output_dtype,
                              scan->outer * scan->length * scan->inner);
}

static tn_status replay_attention(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_ATTENTION, problem);
}

static tn_status replay_attention_backward(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_ATTENTION_BACKWARD, problem);
}

static tn_status replay_sort(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_SORT, problem);
}

/* The device's own kernel rounds its doubles to the launch's accumulator. */
static tn_status replay_linspace(Launch *launch, const void *problem) {
    if (launch->accumulator == TN_FLOAT80)
        return FAIL(TN_ERROR_UNSUPPORTED, "no kernel computes this in float80");
    return launch_on(launch->native, launch, FAMILY_LINSPACE, TN_FLOAT64, problem);
}

static tn_status replay_scatter(Launch *launch, const void *problem) {
    return run_executor(launch, FAMILY_SCATTER, problem);
}

static tn_status replay_interpolation(Launch *launch, const void *problem) {
    Interpolation planned = *(const Interpolation *)problem;
    planned.plan = *(const InterpolationPlan *)launch->plan;
    return run_executor(launch, FAMILY_INTERPOLATE, &planned);
}

static void run_row_procedure(Replay r, const Rowwise *rows) {
    switch (rows->function) {
    case ROW_SOFTMAX: replay_softmax(r, rows); break;
    case ROW_LOG_SOFTMAX: replay_log_softmax(r, rows); break;
    case ROW_LOGSUMEXP: replay_logsumexp(r, rows); break;
    case ROW_LAYER_NORM: replay_layer_norm(r, rows); break;
    case ROW_RMS_NORM: replay_rms_norm(r, rows); break;
    case ROW_WEIGHT_NORM: replay_weight_norm(r, rows); break;
    case ROW_SOFTMAX_BACKWARD: replay_softmax_backward(r, rows); break;
    case ROW_LOG_SOFTMAX_BACKWARD: replay_log_softmax_backward(r, rows); break;
    case ROW_LAYER_NORM_BACKWARD:
    case ROW_RMS_NORM_BACKWARD: replay_norm_backward(r, rows); break;
    case ROW_WEIGHT_NORM_BACKWARD: replay_weight_norm_backward(r, rows); break;
    }
}

static tn_status run_on_rows(Launch *launch, RowProcedure *procedure, const Rowwise *rows) {
    const RowwisePlan *plan = launch->plan;
    tn_status status;
    const Replay r =
        with_sums(replay_start(launch, &status, rows->dtype, plan->sums.fma, plan->math_function),
                  &plan->sums);
    procedure(has_gpu_rows(r) ? as_wide_as_accumulator(r) : r, rows);
    launch->kernel = has_portable_rows(r) ? "portable_rows" : "replay_rowwise";
    return status;
}

tn_status replay_rows_in_passes(Launch *launch, const void *problem) {
    return run_on_rows(launch, run_row_procedure, problem);
}

static tn_status replay_affine(Launch *launch, const void *problem) {
    return run_on_rows(launch, replay_affine_gradients, problem);
}

/* For some rows, an executor has a quicker way to the portable bits. */
static tn_status replay_rowwise(Launch *launch, const void *problem) {
    const RowwisePlan *plan = launch->plan;
    if (plan->variant == ROWWISE_PORTABLE &&
        has_kernel(launch->executor, launch, FAMILY_ROWWISE, value_dtype_of(launch), problem))
        return run_executor(launch, FAMILY_ROWWISE, problem);
    return replay_rows_in_passes(launch, problem);
}

static tn_status refuse_plan(Launch *launch, const void *problem) {
    (void)launch, (void)problem;
    return FAIL(TN_ERROR_UNSUPPORTED, "no procedure carries out this op's plan");
}

Kernel *replay_procedure(Family family) {
    static Kernel *const procedures[FAMILY_COUNT] = {
        [FAMILY_CAST] = replay_cast,
        [FAMILY_POINTWISE] = replay_pointwise,
        [FAMILY_REDUCE] = replay_reduction,
        [FAMILY_BATCH_NORM] = replay_batch_norm,
        [FAMILY_BATCH_NORM_BACKWARD] = replay_batch_norm_backward,
        [FAMILY_GEMM] = replay_gemm,
        [FAMILY_GROUPED_GEMM] = replay_grouped_gemm,
        [FAMILY_SCALED_GEMM] = replay_scaled_gemm,
        [FAMILY_ROWWISE] = replay_rowwise,
        [FAMILY_AFFINE_GRADIENTS] = replay_affine,
        [FAMILY_ATTENTION] = replay_attention,
        [FAMILY_ATTENTION_BACKWARD] = replay_attention_backward,
        [FAMILY_INTERPOLATE] = replay_interpolation,
        [FAMILY_NLL] = replay_nll,
        [FAMILY_SCAN] = replay_scan,
        [FAMILY_SCATTER] = replay_scatter,
        [FAMILY_SORT] = replay_sort,
        [FAMILY_LINSPACE] = replay_linspace,
        [FAMILY_CONV] = replay_conv,
        [FAMILY_POOL] = replay_pool,
    };
    return procedures[family] ? procedures[family] : refuse_plan;
}

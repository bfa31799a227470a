/* Which procedure carries out a family's plans. Some families need no more than one kernel. */
#include "backends/replay/portable/portable.h"
#include "backends/replay/rows.h"
#include "ops/pool/problem.h"

static tn_status replay_gemm(Launch *launch, const void *problem) {
    return launch_on(launch->executor, launch, FAMILY_GEMM, value_dtype_of(launch), problem);
}

static tn_status replay_conv(Launch *launch, const void *problem) {
    return launch_on(launch->executor, launch, FAMILY_CONV, value_dtype_of(launch), problem);
}

static tn_status replay_scan(Launch *launch, const void *problem) {
    return launch_on(launch->executor, launch, FAMILY_SCAN, value_dtype_of(launch), problem);
}

static tn_status replay_rowwise(Launch *launch, const void *problem) {
    static RowProcedure *const procedures[] = {
        [ROW_SOFTMAX] = replay_softmax,
        [ROW_LOG_SOFTMAX] = replay_log_softmax,
        [ROW_LOGSUMEXP] = replay_logsumexp,
        [ROW_LAYER_NORM] = replay_layer_norm,
        [ROW_RMS_NORM] = replay_rms_norm,
        [ROW_SOFTMAX_BACKWARD] = replay_softmax_backward,
        [ROW_LOG_SOFTMAX_BACKWARD] = replay_log_softmax_backward,
        [ROW_LAYER_NORM_BACKWARD] = replay_layer_norm_backward,
    };
    const Rowwise *rows = problem;
    tn_status status;
    procedures[rows->function](replay_start(launch, &status, rows->dtype), rows);
    launch->kernel = "replay_rowwise";
    return status;
}

tn_status replay_pool(Launch *launch, const void *problem) {
    Pool pool = *(const Pool *)problem;
    pool.serial_accumulator = launch->accumulator;
    pool.reciprocal = launch->plan->reciprocal;
    return launch_on(launch->executor, launch, FAMILY_POOL, value_dtype_of(launch), &pool);
}

Kernel *replay_procedure(Family family, const Plan *plan) {
    if (plan->formula == RECIPE_PORTABLE) return portable_procedure(family);
    static Kernel *const procedures[FAMILY_COUNT] = {
        [FAMILY_POINTWISE] = replay_pointwise,
        [FAMILY_REDUCE] = replay_reduction,
        [FAMILY_BATCH_NORM] = replay_batch_norm,
        [FAMILY_BATCH_NORM_BACKWARD] = replay_batch_norm_backward,
        [FAMILY_GEMM] = replay_gemm,
        [FAMILY_ROWWISE] = replay_rowwise,
        [FAMILY_SCAN] = replay_scan,
        [FAMILY_CONV] = replay_conv,
        [FAMILY_POOL] = replay_pool,
    };
    return procedures[family];
}

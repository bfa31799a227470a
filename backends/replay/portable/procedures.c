/* The families whose work is one kernel of the executor's. */
#include "backends/replay/portable/portable.h"
#include "dispatch/promotion.h"
#include "ops/conv/problem.h"
#include "ops/gemm/problem.h"
#include "ops/pool/problem.h"

static tn_status settle_dense(Launch *launch, const char *data, tn_dtype dtype, int64_t count) {
    tn_status status;
    settle(replay_start(launch, &status, dtype), dense(data, dtype, count));
    return status;
}

/* `mma` is a product like any other, once the plan has truncated its inputs. */
static tn_status portable_gemm(Launch *launch, const void *problem) {
    Gemm gemm = *(const Gemm *)problem;
    gemm.is_mma = false;
    TRY(launch_on(launch->executor, launch, FAMILY_GEMM, value_dtype_of(launch), &gemm));
    return settle_dense(launch, gemm.output, gemm.output_dtype, gemm.batch * gemm.m * gemm.n);
}

static tn_status portable_conv(Launch *launch, const void *problem) {
    const Conv *conv = problem;
    TRY(launch_on(launch->executor, launch, FAMILY_CONV, value_dtype_of(launch), conv));
    return settle_dense(launch, conv_target(conv)->data, conv->dtype,
                        image_numel(conv_target(conv)));
}

static tn_status portable_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    TRY(pool->function == POOL_MAX
            ? launch_on(launch->native, launch, FAMILY_POOL, value_type(pool->dtype), pool)
            : replay_pool(launch, pool));
    return settle_dense(launch, pool->output.data, pool->dtype, image_numel(&pool->output));
}

/* A pairwise scan settles its results as it writes them. */
static tn_status portable_scan(Launch *launch, const void *problem) {
    return launch_on(launch->executor, launch, FAMILY_SCAN, value_dtype_of(launch), problem);
}

/* An executor has a quicker way to the same bits, and says if it does not suit these rows. */
static tn_status portable_rowwise(Launch *launch, const void *problem) {
    launch->kernel = "portable_rows";
    const tn_status status = launch->executor->float32->kernels[FAMILY_ROWWISE](launch, problem);
    return status == TN_ERROR_UNSUPPORTED ? portable_rows(launch, problem) : status;
}

Kernel *portable_procedure(Family family) {
    static Kernel *const procedures[FAMILY_COUNT] = {
        [FAMILY_POINTWISE] = portable_pointwise,
        [FAMILY_REDUCE] = portable_reduction,
        [FAMILY_BATCH_NORM] = portable_batch_norm,
        [FAMILY_BATCH_NORM_BACKWARD] = portable_batch_norm_backward,
        [FAMILY_GEMM] = portable_gemm,
        [FAMILY_ROWWISE] = portable_rowwise,
        [FAMILY_SCAN] = portable_scan,
        [FAMILY_CONV] = portable_conv,
        [FAMILY_POOL] = portable_pool,
    };
    return procedures[family];
}

/* The GPU's kernels in order of preference, and the calls that each is for.
 *
 * Under the torch profile, cuBLAS and cuDNN are called as PyTorch calls them. Under the portable
 * and invariant profiles they never are. So the two backends share some lists, whose predicates
 * look at the plan. */
#include "backends/cuda/registry.h"

#include "backends/replay/predicates.h"
#include "ops/batch_norm/problem.h"
#include "ops/conv/problem.h"

#include <nvtx3/nvToolsExt.h>

/* Batch norm and convolution. */

#ifndef TENON_HAS_CUDNN
#define cudnn_batch_norm without_cudnn
#define cudnn_conv without_cudnn
#endif

static tn_status run_cudnn_batch_norm(Launch *launch, const void *problem) {
    TRY(check_accumulator("cuDNN", ((const BatchNorm *)problem)->dtype, launch->accumulator));
    return cudnn_batch_norm(launch, problem);
}

static tn_status run_cudnn_conv(Launch *launch, const void *problem) {
    TRY(check_accumulator("cuDNN", ((const Conv *)problem)->dtype, launch->accumulator));
    return cudnn_conv(launch, problem);
}

/* A plan of the torch profile comes to these kernels only where PyTorch would call cuDNN. */
static bool suits_cudnn_batch_norm(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->plan ? imitates_pytorch(launch) : launch->settings->cudnn;
}

static bool wants_cudnn_batch_norm(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->plan || launch->settings->batch_norm == BATCH_NORM_CUDNN;
}

static bool suits_own_batch_norm(const Launch *launch, const void *problem) {
    (void)problem;
    return !imitates_pytorch(launch);
}

static bool suits_tiled_batch_norm(const Launch *launch, const void *problem) {
    return !launch->plan && batch_norm_suits_tiles(problem);
}

static bool suits_small_batch_norm(const Launch *launch, const void *problem) {
    const bool sums_by_plan = launch->plan && ((const BatchNorm *)problem)->training;
    return !imitates_pytorch(launch) && !sums_by_plan && batch_norm_is_small(problem);
}

static bool suits_batch_norm_in_registers(const Launch *launch, const void *problem) {
    return !imitates_pytorch(launch) && channels_fit_registers(launch, problem);
}

static bool suits_resident_batch_norm(const Launch *launch, const void *problem) {
    return !launch->plan && channels_can_reside(launch, problem);
}

/* cuDNN takes only an output with every window that fits. */
static bool suits_cudnn_conv(const Launch *launch, const void *problem) {
    return launch->settings->cudnn && !is_reproducible(launch, problem) &&
           !((const Conv *)problem)->omits_windows;
}

static bool suits_direct_conv(const Launch *launch, const void *problem) {
    return !launch->plan ||
           (!suits_cudnn_conv(launch, problem) && !is_reproducible(launch, problem));
}

/* Reductions. */

static bool is_finished_sum(const Launch *launch, const void *problem) {
    (void)launch;
    const Reduction *reduction = problem;
    const Formula *formula = &reduction->formula;
    return (formula->reduce_op == REDUCE_SUM || formula->reduce_op == REDUCE_MOMENTS) &&
           formula->term != TERM_POWER && (formula->root == 1 || formula->root == 2) &&
           reduction->reduced.count > 0;
}

static bool is_sum_of_resident_rows(const Launch *launch, const void *problem) {
    return is_finished_sum(launch, problem) && summed_rows_can_reside(problem);
}

/* NVTX ranges, which show each op and its kernels in Nsight. Without a profiler they do nothing. */

static void push_range(const char *name) {
    nvtxRangePushA(name);
}

static void pop_range(void) {
    nvtxRangePop();
}

// clang-format off
static const KernelEntry batch_norm_kernels[] = {
    {{"batch_norm_cudnn", "batch norms, where cuDNN is permitted"},
     .run = {FOR_ANY_FLOAT(run_cudnn_batch_norm)}, .supports = suits_cudnn_batch_norm,
     .is_default = wants_cudnn_batch_norm},
    {{"batch_norm_registers", "a training batch norm in float32 whose channels fit a cluster's "
                              "registers"},
     .run = {.float32 = cuda_batch_norm_in_registers}, .supports = suits_batch_norm_in_registers,
     .is_default = registers_are_quickest},
    {{"batch_norm_tiled", "a training batch norm of a mid-sized channels-last input, in float32"},
     .run = {.float32 = cuda_tiled_batch_norm}, .supports = suits_tiled_batch_norm},
    {{"batch_norm_small", "a batch norm of a small input, in float32"},
     .run = {.float32 = cuda_small_batch_norm}, .supports = suits_small_batch_norm},
    {{"batch_norm_resident", "a training batch norm in float32 whose channels fit a cluster's "
                             "shared memory"},
     .run = {.float32 = cuda_resident_batch_norm}, .supports = suits_resident_batch_norm},
    {{"batch_norm", "any batch norm, except in the torch profile"},
     .run = {IN_FLOATS(cuda_batch_norm)}, .supports = suits_own_batch_norm},
    END_OF_KERNELS,
};

static const KernelEntry conv_kernels[] = {
    {{"conv_chains", "the portable profile's convolutions"},
     .run = {IN_FLOATS(cuda_replay_conv)}, .supports = is_reproducible},
    {{"conv_cudnn", "convolutions and their gradients, where cuDNN is permitted"},
     .run = {FOR_ANY_FLOAT(run_cudnn_conv)}, .supports = suits_cudnn_conv},
    {{"conv_direct", "any native convolution, and its gradients"},
     .run = {IN_FLOATS(cuda_conv)}, .supports = suits_direct_conv},
    END_OF_KERNELS,
};

#define RESIDENT_ROWS \
    {{"resident_rows", "softmax and row norms in float32, where a row fits in registers"}, \
     .run = {.float32 = cuda_resident_rows}, .supports = rows_can_reside}

static const KernelEntry pool_kernels[] = {
    {{"pool_gradients", "the native gradients of 1-D and 2-D pooling, in float32"},
     .run = {.float32 = cuda_pool_gradients}, .supports = suits_pool_gradients},
    {{"pool", "any pooling"}, .run = {IN_ALL_TYPES(cuda_pool)}},
    END_OF_KERNELS,
};

static const KernelEntry scatter_kernels[] = {
    {{"scatter_few", "assigns up to 16 slices"},
     .run = {.float32 = cuda_scatter_few}, .supports = assigns_few_slices},
    {{"scatter_lines", "natively adds single elements to lines that fit shared memory"},
     .run = {IN_ALL_TYPES(cuda_scatter_lines)}, .supports = lines_fit_shared_memory,
     .is_default = lines_are_short_or_many},
    {{"scatter", "any scatter"}, .run = {IN_ALL_TYPES(cuda_scatter)}},
    END_OF_KERNELS,
};

const Backend cuda_backend = {"cuda", .families = {
    [FAMILY_COPY] = KERNEL_LIST(
        {{"copy", "any copy"}, .run = {.int64 = cuda_copy}}),
    [FAMILY_CAST] = KERNEL_LIST(
        {{"cast", "a conversion from or to float8, uint16, uint32 or uint64"},
         .run = {IN_ALL_TYPES(cuda_cast)}}),
    [FAMILY_POINTWISE] = KERNEL_LIST(
        {{"pointwise", "any elementwise function"}, .run = {IN_ALL_TYPES(cuda_pointwise)}}),
    [FAMILY_POINTWISE_SUM] = KERNEL_LIST(
        {{"pointwise_sum", "the sum or the mean of a loss's terms, in float32"},
         .run = {.float32 = cuda_pointwise_sum}}),
    [FAMILY_REDUCE] = KERNEL_LIST(
        {{"reduce", "any reduction"}, .run = {IN_ALL_TYPES(cuda_reduce)}}),
    [FAMILY_BATCH_NORM] = batch_norm_kernels,
    [FAMILY_BATCH_NORM_BACKWARD] = KERNEL_LIST(
        {{"batch_norm_backward", "any batch norm's gradients"},
         .run = {IN_FLOATS(cuda_batch_norm_backward)}}),
    [FAMILY_GEMM] = gemm_kernels,
    [FAMILY_MIXED_GEMM] = mixed_gemm_kernels,
    [FAMILY_GROUPED_GEMM] = grouped_gemm_kernels,
    [FAMILY_SCALED_GEMM] = scaled_gemm_kernels,
    [FAMILY_ROWWISE] = KERNEL_LIST(
        {{"softmax_short", "a softmax in float32 of rows of 33 to 1,024 elements that fill no packs"},
         .run = {.float32 = cuda_short_softmax}, .supports = is_short_softmax},
        RESIDENT_ROWS,
        {{"rowwise", "any softmax or row norm, and their gradients"},
         .run = {IN_FLOATS(cuda_rowwise)}}),
    [FAMILY_ATTENTION] = attention_kernels,
    [FAMILY_ATTENTION_BACKWARD] = attention_backward_kernels,
    [FAMILY_ADD_NORM] = KERNEL_LIST(
        {{"add_norm", "a native add_rms_norm of dense rows"}, .run = {.float32 = cuda_add_norm}}),
    [FAMILY_ROTATION] = KERNEL_LIST(
        {{"rotate", "a native rotary embedding"}, .run = {.float32 = cuda_rotate}}),
    [FAMILY_AFFINE_GRADIENTS] = KERNEL_LIST(
        {{"affine_gradients", "the gradients of a row norm's weight and bias"},
         .run = {IN_FLOATS(cuda_affine_gradients)}}),
    [FAMILY_INTERPOLATE] = KERNEL_LIST(
        {{"interpolate", "any interpolation, and its gradient"},
         .run = {IN_FLOATS(cuda_interpolate)}}),
    [FAMILY_NLL] = KERNEL_LIST(
        {{"nll", "any negative log-likelihood, and its gradient"}, .run = {IN_FLOATS(cuda_nll)}}),
    [FAMILY_STEP] = KERNEL_LIST(
        {{"step", "any step of an optimizer or a gradient scaler"}, .run = {IN_FLOATS(cuda_step)}}),
    [FAMILY_SCAN] = KERNEL_LIST(
        {{"scan", "any running sum or product"}, .run = {IN_ALL_TYPES(cuda_scan)}}),
    [FAMILY_SORT] = KERNEL_LIST(
        {{"sort", "any sort or selection"}, .run = {.int64 = cuda_sort}}),
    [FAMILY_PICK] = KERNEL_LIST(
        {{"pick", "the values of max and min"}, .run = {.int64 = cuda_pick}}),
    [FAMILY_HISTOGRAM] = KERNEL_LIST(
        {{"histogram", "any histogram"},
         .run = {IN_ALL_TYPES(cuda_histogram)}}),
    [FAMILY_LINSPACE] = KERNEL_LIST(
        {{"linspace", "evenly spaced numbers"}, .run = {.float64 = cuda_linspace}}),
    [FAMILY_CONV] = conv_kernels,
    [FAMILY_POOL] = pool_kernels,
    [FAMILY_GATHER] = KERNEL_LIST(
        {{"gather", "any selection by indices"}, .run = {.int64 = cuda_gather}}),
    [FAMILY_LOOKUP] = KERNEL_LIST(
        {{"lookup", "any indices of single elements"}, .run = {.int64 = cuda_lookup}}),
    [FAMILY_SCATTER] = scatter_kernels,
    [FAMILY_TRIANGLE] = KERNEL_LIST(
        {{"triangle", "any tril or triu"}, .run = {.int64 = cuda_triangle}}),
    [FAMILY_SEQUENCE] = KERNEL_LIST(
        {{"sequence", "ranges and random numbers"}, .run = {.float64 = cuda_sequence}}),
}, .push_range = push_range, .pop_range = pop_range};

const Backend cuda_executor = {"cuda", .families = {
    [FAMILY_POINTWISE] = KERNEL_LIST(
        {{"pointwise", "the portable profile's functions that round once, in float32"},
         .run = {.float32 = cuda_pointwise_float32}}),
    [FAMILY_REDUCE] = KERNEL_LIST(
        {{"sum_resident", "the portable profile's sums, means and variances of rows that fit in "
                          "registers"},
         .run = {.float32 = cuda_sum_resident}, .supports = is_sum_of_resident_rows},
        {{"sum_pairwise", "the portable profile's sums, means, variances and usual norms"},
         .run = {IN_FLOATS(cuda_sum_pairwise)}, .supports = is_finished_sum}),
    [FAMILY_BATCH_NORM] = batch_norm_kernels,
    [FAMILY_GEMM] = gemm_kernels,
    [FAMILY_GROUPED_GEMM] = grouped_gemm_kernels,
    [FAMILY_SCALED_GEMM] = scaled_gemm_kernels,
    [FAMILY_ROWWISE] = KERNEL_LIST(RESIDENT_ROWS),
    [FAMILY_ATTENTION] = planned_attention_kernels,
    [FAMILY_ATTENTION_BACKWARD] = attention_backward_kernels,
    [FAMILY_INTERPOLATE] = KERNEL_LIST(
        {{"interpolate", "any interpolation, and its gradient"},
         .run = {IN_FLOATS(cuda_interpolate)}}),
    [FAMILY_SCAN] = KERNEL_LIST(
        {{"scan_pairwise", "running sums in pairwise order"},
         .run = {IN_FLOATS(cuda_scan_pairwise)}, .supports = scans_pairwise},
        {{"replay_scan", "running sums in a plan's other orders, and products"},
         .run = {IN_FLOATS(cuda_replay_scan)}, .supports = scans_otherwise}),
    [FAMILY_SORT] = KERNEL_LIST(
        {{"sort", "any sort or selection"}, .run = {.int64 = cuda_sort}}),
    [FAMILY_CONV] = conv_kernels,
    [FAMILY_POOL] = pool_kernels,
    [FAMILY_SCATTER] = scatter_kernels,
    [FAMILY_PLANNED_REDUCE] = KERNEL_LIST(
        {{"reduce_pairwise", "a plan's reductions in pairwise order"},
         .run = {IN_FLOATS(cuda_reduce_pairwise)}, .supports = reduces_pairwise},
        {{"replay_reduce", "a plan's reductions in the other orders"},
         .run = {IN_FLOATS(cuda_replay_reduce)}, .supports = reduces_otherwise}),
    [FAMILY_MAP] = KERNEL_LIST(
        {{"replay_map", "a plan's elementwise steps"}, .run = {IN_FLOATS(cuda_replay_map)}}),
}, .push_range = push_range, .pop_range = pop_range};
// clang-format on

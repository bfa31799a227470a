/* The GPU's kernels in order of preference, and the calls that each is for.
 *
 * Under the torch profile, cuBLAS and cuDNN are called as PyTorch calls them. Under the portable
 * profile they never are. So the two backends share some lists, whose predicates look at the plan.
 */
#include "backends/cuda/kernels.h"
#include "backends/replay/predicates.h"
#include "ops/batch_norm/problem.h"
#include "ops/conv/problem.h"
#include "ops/gemm/problem.h"

#include <nvtx3/nvToolsExt.h>

static bool is_portable(const Launch *launch, const void *problem) {
    (void)problem;
    return launch->plan && launch->settings->profile == PROFILE_PORTABLE;
}

static bool imitates_pytorch(const Launch *launch) {
    return launch->plan && launch->settings->profile != PROFILE_PORTABLE;
}

/* NVIDIA's libraries accumulate float64 in double and all else in float, whatever we ask. */
static tn_status check_accumulator(const char *engine, tn_dtype dtype, tn_dtype accumulator) {
    if ((dtype == TN_FLOAT64) == (accumulator == TN_FLOAT64)) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED,
                "%s cannot accumulate %s in %s; convert the tensors, or leave accumulator=auto",
                engine, tn_dtype_name(dtype), tn_dtype_name(accumulator));
}

/* Matmul. */

static bool is_int8(const Launch *launch, const void *problem) {
    return ((const Gemm *)problem)->a.dtype == TN_INT8 && !is_portable(launch, problem);
}

static bool suits_cublas(const Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    return gemm->a.dtype != TN_INT8 && !gemm->is_mma && !is_portable(launch, problem);
}

static bool suits_wmma(const Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    if (gemm->is_mma) return !is_portable(launch, problem);
    const bool as_tf32 = gemm->a.dtype == TN_FLOAT32 && launch->settings->matmul_tf32;
    return !launch->plan && (as_tf32 || is_16_bit_float(gemm->a.dtype));
}

static bool suits_four_stages(const Launch *launch, const void *problem) {
    return suits_wmma(launch, problem) && has_room_for_four_stages(launch);
}

static bool wants_wmma(const Launch *launch, const void *problem) {
    return ((const Gemm *)problem)->is_mma || launch->settings->gemm == GEMM_WMMA;
}

/* cuBLAS takes TF32 as a permission, which an older GPU ignores; WMMA cannot do without it. */
static tn_status check_gemm(const Launch *launch, const Gemm *gemm, bool by_wmma) {
    TRY(check_accumulator("a product on CUDA", gemm->a.dtype, launch->accumulator));
    const bool needs_tf32 = by_wmma && gemm->a.dtype == TN_FLOAT32;
    if (has_tf32_and_bfloat16(launch) || (gemm->a.dtype != TN_BFLOAT16 && !needs_tf32))
        return TN_OK;
    const int capability = launch->hardware->compute_capability;
    return FAIL(TN_ERROR_UNSUPPORTED, "%s products need compute capability 8.0; %s has %d.%d",
                needs_tf32 ? "TF32" : "bfloat16", launch->hardware->model, capability / 10,
                capability % 10);
}

static tn_status run_wmma_four_stages(Launch *launch, const void *problem) {
    TRY(check_gemm(launch, problem, true));
    return wmma_gemm_four_stages(launch, problem);
}

static tn_status run_wmma_two_stages(Launch *launch, const void *problem) {
    TRY(check_gemm(launch, problem, true));
    return wmma_gemm_two_stages(launch, problem);
}

static tn_status run_cublas(Launch *launch, const void *problem) {
    TRY(check_gemm(launch, problem, false));
    return cublas_gemm(launch, problem);
}

static tn_status run_grouped_cublas(Launch *launch, const void *problem) {
    TRY(check_gemm(launch, &((const GroupedGemm *)problem)->gemm, false));
    return cublas_grouped_gemm(launch, problem);
}

/* Attention, batch norm and convolution. */

#ifndef TENON_HAS_CUDNN
static tn_status without_cudnn(Launch *launch, const void *problem) {
    (void)launch, (void)problem;
    return FAIL(TN_ERROR_UNSUPPORTED, "Tenon was built without cuDNN; set cudnn=false");
}
#define cudnn_attention without_cudnn
#define cudnn_attention_backward without_cudnn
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
    return !imitates_pytorch(launch) && batch_norm_suits_tiles(problem);
}

static bool suits_small_batch_norm(const Launch *launch, const void *problem) {
    return !imitates_pytorch(launch) && batch_norm_is_small(problem);
}

static bool suits_resident_batch_norm(const Launch *launch, const void *problem) {
    return !imitates_pytorch(launch) && channels_can_reside(launch, problem);
}

/* cuDNN takes only an output with every window that fits. */
static bool suits_cudnn_conv(const Launch *launch, const void *problem) {
    return launch->settings->cudnn && !is_portable(launch, problem) &&
           !((const Conv *)problem)->omits_windows;
}

static bool suits_direct_conv(const Launch *launch, const void *problem) {
    return !launch->plan || (!suits_cudnn_conv(launch, problem) && !is_portable(launch, problem));
}

/* NVTX ranges, which show each op and its kernels in Nsight. Without a profiler they do nothing. */

static void push_range(const char *name) {
    nvtxRangePushA(name);
}

static void pop_range(void) {
    nvtxRangePop();
}

/* Each of these fills some fields of a KernelBuilds. The last is for one function that serves both
 * floating value types. */
#define IN_FLOATS(name) .float32 = name##_float32, .float64 = name##_float64
#define IN_ALL_TYPES(name) IN_FLOATS(name), .int64 = name##_int64
#define FOR_ANY_FLOAT(kernel) .float32 = (kernel), .float64 = (kernel)

// clang-format off
static const KernelEntry gemm_kernels[] = {
    {{"gemm_chains", "the portable profile's matmuls"},
     .run = {IN_FLOATS(cuda_replay_gemm)}, .supports = is_portable},
    {{"gemm_cublas_int8", "int8 matmuls"},
     .run = {FOR_ANY_FLOAT(cublas_int8_gemm)}, .supports = is_int8},
    {{"gemm_wmma", "mma, and native float16, bfloat16 and TF32 matmuls, given 120 KiB of shared "
                   "memory"},
     .run = {FOR_ANY_FLOAT(run_wmma_four_stages)}, .supports = suits_four_stages,
     .is_default = wants_wmma},
    {{"gemm_wmma_two_stages", "mma, and native float16, bfloat16 and TF32 matmuls"},
     .run = {FOR_ANY_FLOAT(run_wmma_two_stages)}, .supports = suits_wmma,
     .is_default = wants_wmma},
    {{"gemm_cublas", "floating matmuls, except in the portable profile"},
     .run = {FOR_ANY_FLOAT(run_cublas)}, .supports = suits_cublas},
    END_OF_KERNELS,
};

static const KernelEntry scaled_gemm_kernels[] = {
    {{"scaled_gemm_cublaslt", "float8 matmuls, from compute capability 8.9 on"},
     .run = {.float32 = cublas_scaled_gemm}},
    END_OF_KERNELS,
};

static const KernelEntry batch_norm_kernels[] = {
    {{"batch_norm_cudnn", "batch norms, where cuDNN is permitted"},
     .run = {FOR_ANY_FLOAT(run_cudnn_batch_norm)}, .supports = suits_cudnn_batch_norm,
     .is_default = wants_cudnn_batch_norm},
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
     .run = {IN_FLOATS(cuda_replay_conv)}, .supports = is_portable},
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
    [FAMILY_GROUPED_GEMM] = KERNEL_LIST(
        {{"grouped_gemm_cublas", "native 16-bit matmuls of groups of rows"},
         .run = {.float32 = run_grouped_cublas}}),
    [FAMILY_SCALED_GEMM] = scaled_gemm_kernels,
    [FAMILY_ROWWISE] = KERNEL_LIST(
        RESIDENT_ROWS,
        {{"rowwise", "any softmax or row norm, and their gradients"},
         .run = {IN_FLOATS(cuda_rowwise)}}),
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
    [FAMILY_BATCH_NORM] = batch_norm_kernels,
    [FAMILY_GEMM] = gemm_kernels,
    [FAMILY_SCALED_GEMM] = scaled_gemm_kernels,
    [FAMILY_ROWWISE] = KERNEL_LIST(RESIDENT_ROWS),
    [FAMILY_ATTENTION] = KERNEL_LIST(
        {{"attention_cudnn", "fused attention, where PyTorch would call cuDNN"},
         .run = {.float32 = cudnn_attention}}),
    [FAMILY_ATTENTION_BACKWARD] = KERNEL_LIST(
        {{"attention_backward_cudnn", "the gradients of that attention"},
         .run = {.float32 = cudnn_attention_backward}}),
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

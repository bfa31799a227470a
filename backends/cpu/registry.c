/* The CPU's own kernels, for one instruction set. */
#include "backends/cpu/builds.h"
#include "backends/cpu/conv/direct.h"
#include "backends/cpu/gemm/narrow.h"
#include "backends/cpu/index/triangle.h"
#include "backends/cpu/sort.h"
#include "ops/sequence/problem.h"

DECLARE_BUILDS(cpu_copy);
DECLARE_BUILDS(cpu_cast);
DECLARE_BUILDS(cpu_pointwise);
DECLARE_BUILDS(cpu_reduce);
DECLARE_BUILDS(cpu_batch_norm);
DECLARE_BUILDS(cpu_batch_norm_backward);
DECLARE_BUILDS(cpu_gemm_thin);
DECLARE_BUILDS(cpu_gemm_packed);
DECLARE_BUILDS(cpu_rowwise);
DECLARE_BUILDS(cpu_affine_gradients);
DECLARE_BUILDS(cpu_attention);
DECLARE_BUILDS(cpu_attention_decoding);
KernelPredicate BUILD(has_few_queries, float32);
DECLARE_BUILDS(cpu_interpolate);
DECLARE_BUILDS(cpu_nll);
DECLARE_BUILDS(cpu_step);
DECLARE_BUILDS(cpu_scan);
DECLARE_BUILDS(cpu_histogram);
DECLARE_BUILDS(cpu_linspace);
DECLARE_BUILDS(cpu_conv);
DECLARE_BUILDS(cpu_pool);
DECLARE_BUILDS(cpu_gather);
DECLARE_BUILDS(cpu_lookup);
DECLARE_BUILDS(cpu_scatter);
DECLARE_BUILDS(cpu_scatter_elements);
KernelPredicate BUILD(scatter_needs_no_sort, float32);
DECLARE_BUILDS(cpu_sequence);
DECLARE_BUILDS(cpu_gpu_draw);
KernelPredicate BUILD(gemm_is_thin, float32);

static bool is_gpu_draw(const Launch *launch, const void *problem) {
    (void)launch;
    return ((const Sequence *)problem)->series == SERIES_GPU_DRAW;
}

static bool is_own_sequence(const Launch *launch, const void *problem) {
    return !is_gpu_draw(launch, problem);
}

// clang-format off
const Backend FOR_ISA(cpu_backend) = {ISA_TEXT, .families = {
    [FAMILY_COPY] = KERNEL_LIST(
        {{"copy", "any copy"}, .run = {IN_INT64(cpu_copy)}}),
    [FAMILY_CAST] = KERNEL_LIST(
        {{"cast", "a conversion from or to float8, uint16, uint32 or uint64"},
         .run = {IN_FLOATS(cpu_cast), IN_INT64(cpu_cast)}}),
    [FAMILY_POINTWISE] = KERNEL_LIST(
        {{"pointwise", "any elementwise function"},
         .run = {IN_FLOATS(cpu_pointwise), IN_INT64(cpu_pointwise)}}),
    [FAMILY_REDUCE] = KERNEL_LIST(
        {{"reduce", "any reduction"}, .run = {IN_FLOATS(cpu_reduce), IN_INT64(cpu_reduce)}}),
    [FAMILY_BATCH_NORM] = KERNEL_LIST(
        {{"batch_norm", "any batch norm"}, .run = {IN_FLOATS(cpu_batch_norm)}}),
    [FAMILY_BATCH_NORM_BACKWARD] = KERNEL_LIST(
        {{"batch_norm_backward", "any batch norm's gradients"},
         .run = {IN_FLOATS(cpu_batch_norm_backward)}}),
    [FAMILY_GEMM] = KERNEL_LIST(
        NARROW_GEMV_KERNELS
        BFLOAT16_GEMM_KERNELS
        {{"gemm_thin", "a matmul with few rows or few columns"},
         .run = {IN_FLOATS(cpu_gemm_thin)}, .supports = BUILD(gemm_is_thin, float32)},
        {{"gemm_packed", "any matmul"}, .run = {IN_FLOATS(cpu_gemm_packed)}}),
    [FAMILY_ROWWISE] = KERNEL_LIST(
        {{"rowwise", "any softmax or row norm, and their gradients"},
         .run = {IN_FLOATS(cpu_rowwise)}}),
    [FAMILY_AFFINE_GRADIENTS] = KERNEL_LIST(
        {{"affine_gradients", "the gradients of a row norm's weight and bias"},
         .run = {IN_FLOATS(cpu_affine_gradients)}}),
    [FAMILY_ATTENTION] = KERNEL_LIST(
        {{"attention_decoding", "attention in which at most 8 queries share a head of keys"},
         .run = {IN_FLOATS(cpu_attention_decoding)}, .supports = BUILD(has_few_queries, float32)},
        {{"attention_tiled", "any attention"}, .run = {IN_FLOATS(cpu_attention)}}),
    [FAMILY_INTERPOLATE] = KERNEL_LIST(
        {{"interpolate", "any interpolation, and its gradient"},
         .run = {IN_FLOATS(cpu_interpolate)}}),
    [FAMILY_NLL] = KERNEL_LIST(
        {{"nll", "any negative log-likelihood, and its gradient"}, .run = {IN_FLOATS(cpu_nll)}}),
    [FAMILY_STEP] = KERNEL_LIST(
        {{"step", "any step of an optimizer or a gradient scaler"}, .run = {IN_FLOATS(cpu_step)}}),
    [FAMILY_SCAN] = KERNEL_LIST(
        {{"scan", "any running sum or product"},
         .run = {IN_FLOATS(cpu_scan), IN_INT64(cpu_scan)}}),
    [FAMILY_SORT] = KERNEL_LIST(
        {{"sort", "any sort or selection"}, .run = {.int64 = cpu_sort}}),
    [FAMILY_PICK] = KERNEL_LIST(
        {{"pick", "the values of max and min"}, .run = {.int64 = cpu_pick}}),
    [FAMILY_HISTOGRAM] = KERNEL_LIST(
        {{"histogram", "any histogram"},
         .run = {IN_FLOATS(cpu_histogram), IN_INT64(cpu_histogram)}}),
    [FAMILY_LINSPACE] = KERNEL_LIST(
        {{"linspace", "evenly spaced numbers"}, .run = {IN_FLOAT64(cpu_linspace)}}),
    [FAMILY_CONV] = KERNEL_LIST(
        DIRECT_CONV_KERNELS
        {{"conv_packed", "any convolution, and its gradients"}, .run = {IN_FLOATS(cpu_conv)}}),
    [FAMILY_POOL] = KERNEL_LIST(
        {{"pool", "any pooling"}, .run = {IN_FLOATS(cpu_pool), IN_INT64(cpu_pool)}}),
    [FAMILY_GATHER] = KERNEL_LIST(
        {{"gather", "any selection by indices"}, .run = {IN_INT64(cpu_gather)}}),
    [FAMILY_LOOKUP] = KERNEL_LIST(
        {{"lookup", "any indices of single elements"}, .run = {IN_INT64(cpu_lookup)}}),
    [FAMILY_SCATTER] = KERNEL_LIST(
        {{"scatter_elements", "puts or adds many single elements"},
         .run = {IN_FLOATS(cpu_scatter_elements), IN_INT64(cpu_scatter_elements)},
         .supports = BUILD(scatter_needs_no_sort, float32)},
        {{"scatter", "any scatter"}, .run = {IN_FLOATS(cpu_scatter), IN_INT64(cpu_scatter)}}),
    [FAMILY_TRIANGLE] = KERNEL_LIST(
        {{"triangle", "any tril or triu"}, .run = {.int64 = cpu_triangle}}),
    [FAMILY_SEQUENCE] = KERNEL_LIST(
        {{"sequence", "ranges and random numbers"}, .run = {IN_FLOAT64(cpu_sequence)},
         .supports = is_own_sequence},
        {{"gpu_draw", "the random numbers of PyTorch's CUDA kernels"},
         .run = {IN_FLOATS(cpu_gpu_draw)}, .supports = is_gpu_draw}),
}};
// clang-format on

/* The exact device's registry. */
#include "backends/cpu/index/triangle.h"
#include "backends/cpu/simd/processor.h"
#include "backends/cpu/sort.h"
#include "backends/exact/kernels.h"

/* Integers and copies have no rounding to avoid, so the CPU's baseline kernels serve for them. */
Kernel BASELINE_BUILD(cpu_copy, int64), BASELINE_BUILD(cpu_pointwise, int64),
    BASELINE_BUILD(cpu_reduce, int64), BASELINE_BUILD(cpu_scan, int64),
    BASELINE_BUILD(cpu_pool, int64), BASELINE_BUILD(cpu_gather, int64);
Kernel BASELINE_BUILD(cpu_histogram, int64);

/* A conversion rounds once on the CPU too. */
Kernel BASELINE_BUILD(cpu_cast, float32), BASELINE_BUILD(cpu_cast, float64),
    BASELINE_BUILD(cpu_cast, int64);
Kernel BASELINE_BUILD(cpu_lookup, int64), BASELINE_BUILD(cpu_scatter, int64);

/* One function serves both floating value types. */
#define IN_FLOATS(kernel) .float32 = (kernel), .float64 = (kernel)

// clang-format off
const Backend exact_backend = {"mpfr", .families = {
    [FAMILY_COPY] = KERNEL_LIST(
        {{"copy", "any copy"}, .run = {.int64 = BASELINE_BUILD(cpu_copy, int64)}}),
    [FAMILY_CAST] = KERNEL_LIST(
        {{"cast", "a conversion from or to float8, uint16, uint32 or uint64"},
         .run = {.float32 = BASELINE_BUILD(cpu_cast, float32), .float64 = BASELINE_BUILD(cpu_cast, float64),
                 .int64 = BASELINE_BUILD(cpu_cast, int64)}}),
    [FAMILY_POINTWISE] = KERNEL_LIST(
        {{"pointwise", "any elementwise function"},
         .run = {IN_FLOATS(exact_pointwise), .int64 = BASELINE_BUILD(cpu_pointwise, int64)}}),
    [FAMILY_REDUCE] = KERNEL_LIST(
        {{"reduce", "any reduction"},
         .run = {IN_FLOATS(exact_reduce), .int64 = BASELINE_BUILD(cpu_reduce, int64)}}),
    [FAMILY_BATCH_NORM] = KERNEL_LIST(
        {{"batch_norm", "any batch norm"}, .run = {IN_FLOATS(exact_batch_norm)}}),
    [FAMILY_BATCH_NORM_BACKWARD] = KERNEL_LIST(
        {{"batch_norm_backward", "any batch norm's gradients"},
         .run = {IN_FLOATS(exact_batch_norm_backward)}}),
    [FAMILY_GEMM] = KERNEL_LIST(
        {{"gemm", "any matmul"}, .run = {IN_FLOATS(exact_gemm)}}),
    [FAMILY_SCALED_GEMM] = KERNEL_LIST(
        {{"scaled_gemm", "any float8 matmul"}, .run = {.float32 = exact_scaled_gemm}}),
    [FAMILY_ROWWISE] = KERNEL_LIST(
        {{"rowwise", "any softmax or row norm, and their gradients"},
         .run = {IN_FLOATS(exact_rowwise)}}),
    [FAMILY_AFFINE_GRADIENTS] = KERNEL_LIST(
        {{"affine_gradients", "the gradients of a row norm's weight and bias"},
         .run = {IN_FLOATS(exact_affine_gradients)}}),
    [FAMILY_INTERPOLATE] = KERNEL_LIST(
        {{"interpolate", "any interpolation, and its gradient"},
         .run = {IN_FLOATS(exact_interpolate)}}),
    [FAMILY_NLL] = KERNEL_LIST(
        {{"nll", "any negative log-likelihood, and its gradient"}, .run = {IN_FLOATS(exact_nll)}}),
    [FAMILY_STEP] = KERNEL_LIST(
        {{"step", "any step of an optimizer or a gradient scaler"}, .run = {IN_FLOATS(exact_step)}}),
    [FAMILY_SCAN] = KERNEL_LIST(
        {{"scan", "any running sum or product"},
         .run = {IN_FLOATS(exact_scan), .int64 = BASELINE_BUILD(cpu_scan, int64)}}),
    [FAMILY_SORT] = KERNEL_LIST(
        {{"sort", "any sort or selection"}, .run = {.int64 = cpu_sort}}),
    [FAMILY_PICK] = KERNEL_LIST(
        {{"pick", "the values of max and min"}, .run = {.int64 = cpu_pick}}),
    [FAMILY_HISTOGRAM] = KERNEL_LIST(
        {{"histogram", "any histogram"},
         .run = {IN_FLOATS(exact_histogram), .int64 = BASELINE_BUILD(cpu_histogram, int64)}}),
    [FAMILY_LINSPACE] = KERNEL_LIST(
        {{"linspace", "evenly spaced numbers"}, .run = {IN_FLOATS(exact_linspace)}}),
    [FAMILY_CONV] = KERNEL_LIST(
        {{"conv", "any convolution, and its gradients"}, .run = {IN_FLOATS(exact_conv)}}),
    [FAMILY_POOL] = KERNEL_LIST(
        {{"pool", "any pooling"}, .run = {IN_FLOATS(exact_pool), .int64 = BASELINE_BUILD(cpu_pool, int64)}}),
    [FAMILY_GATHER] = KERNEL_LIST(
        {{"gather", "any selection by indices"}, .run = {.int64 = BASELINE_BUILD(cpu_gather, int64)}}),
    [FAMILY_LOOKUP] = KERNEL_LIST(
        {{"lookup", "any indices of single elements"}, .run = {.int64 = BASELINE_BUILD(cpu_lookup, int64)}}),
    [FAMILY_SCATTER] = KERNEL_LIST(
        {{"scatter", "any scatter"},
         .run = {IN_FLOATS(exact_scatter), .int64 = BASELINE_BUILD(cpu_scatter, int64)}}),
    [FAMILY_TRIANGLE] = KERNEL_LIST(
        {{"triangle", "any tril or triu"}, .run = {.int64 = cpu_triangle}}),
    [FAMILY_SEQUENCE] = KERNEL_LIST(
        {{"sequence", "ranges and random numbers"}, .run = {IN_FLOATS(exact_sequence)}}),
}};
// clang-format on

tn_status borrow_cpu_kernel(Launch *launch, Family family, tn_dtype value_dtype,
                            const void *problem) {
    TRY(launch_on(cpu_backends[HOST_ISA_BASELINE], launch, family,
                  value_dtype == TN_FLOAT32 ? TN_FLOAT32 : TN_FLOAT64, problem));
    launch->math = "exact";
    launch->accumulator = TN_NO_DTYPE;
    return TN_OK;
}

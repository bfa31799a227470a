/* The GPU's matmul kernels in order of preference, and the calls that each is for. */
#include "backends/cuda/registry.h"
#include "backends/replay/predicates.h"
#include "ops/gemm/plan.h"
#include "ops/gemm/problem.h"

static bool suits_few_row_chains(const Launch *launch, const void *problem) {
    return is_portable_gemm(launch, problem) && ((const Gemm *)problem)->m <= 32 &&
           ((const GemmPlan *)launch->plan)->tf32 == TF32_OFF;
}

static bool suits_split_chains(const Launch *launch, const void *problem) {
    return is_portable_gemm(launch, problem) && ((const Gemm *)problem)->batch == 1;
}

static bool is_int8(const Launch *launch, const void *problem) {
    return ((const Gemm *)problem)->a.dtype == TN_INT8 && !is_portable_gemm(launch, problem);
}

static bool suits_cublas(const Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    return gemm->a.dtype != TN_INT8 && !gemm->is_mma && !is_reproducible(launch, problem);
}

static bool suits_cublaslt(const Launch *launch, const void *problem) {
    return !is_reproducible(launch, problem);
}

static bool is_native_on_tensor_cores(const Launch *launch, const Gemm *gemm) {
    const bool as_tf32 = gemm->a.dtype == TN_FLOAT32 && launch->settings->matmul_tf32;
    return !launch->plan && (as_tf32 || is_16_bit_float(gemm->a.dtype));
}

/* On another GPU, a native call that asks for wgmma must hear that it has none. */
static bool suits_wgmma(const Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    if (gemm->is_mma) return false;
    return is_invariant_gemm(launch, problem) ? is_hopper(launch)
                                              : is_native_on_tensor_cores(launch, gemm);
}

static bool suits_scaled_wgmma(const Launch *launch, const void *problem) {
    return !launch->plan || is_invariant_gemm(launch, problem);
}

static bool wants_wgmma(const Launch *launch, const void *problem) {
    return launch->settings->gemm == GEMM_WGMMA || is_invariant_gemm(launch, problem);
}

static bool has_device_ends(const Launch *launch, const void *problem) {
    (void)launch;
    return ((const GroupedGemm *)problem)->has_device_ends;
}

static bool has_host_ends(const Launch *launch, const void *problem) {
    return !has_device_ends(launch, problem);
}

static bool suits_few_rows(const Launch *launch, const void *problem) {
    return is_hopper(launch) && suits_wgmma(launch, problem) && fits_hopper_few_rows(problem);
}

static bool wants_few_rows(const Launch *launch, const void *problem) {
    if (wants_wgmma(launch, problem)) return few_rows_outrun_large_tiles(launch, problem);
    return launch->settings->gemm == GEMM_AUTO && few_rows_outrun_cublas(problem);
}

static bool suits_wmma(const Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    if (gemm->is_mma) return !is_portable_gemm(launch, problem);
    /* WMMA adds TF32 products four at a time, where later tensor cores take eight. */
    if (is_invariant_gemm(launch, problem))
        return gemm->a.dtype != TN_FLOAT32 || launch->hardware->compute_capability < 90;
    return is_native_on_tensor_cores(launch, gemm);
}

static bool suits_four_stages(const Launch *launch, const void *problem) {
    return suits_wmma(launch, problem) && has_room_for_four_stages(launch);
}

static bool wants_wmma(const Launch *launch, const void *problem) {
    return ((const Gemm *)problem)->is_mma || launch->settings->gemm == GEMM_WMMA ||
           is_invariant_gemm(launch, problem);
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

static tn_status require_hopper(const Launch *launch) {
    if (is_hopper(launch)) return TN_OK;
    const int capability = launch->hardware->compute_capability;
    return FAIL(TN_ERROR_UNSUPPORTED, "wgmma needs compute capability 9.0; %s has %d.%d",
                launch->hardware->model, capability / 10, capability % 10);
}

static tn_status run_wgmma(Launch *launch, const void *problem) {
    TRY(require_hopper(launch));
    TRY(check_gemm(launch, problem, false));
    return hopper_gemm(launch, problem);
}

static tn_status run_scaled_wgmma(Launch *launch, const void *problem) {
    TRY(require_hopper(launch));
    return hopper_scaled_gemm(launch, problem);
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

// clang-format off
const KernelEntry gemm_kernels[] = {
    {{"gemm_chains_few_rows", "the portable profile's matmuls of up to 32 rows, in float32"},
     .run = {.float32 = cuda_few_row_chains}, .supports = suits_few_row_chains},
    {{"gemm_chains_split", "the portable profile's matmuls of one pair of matrices"},
     .run = {IN_FLOATS(cuda_split_chains)}, .supports = suits_split_chains,
     .is_default = chain_tiles_are_few},
    {{"gemm_chains", "the portable profile's matmuls"},
     .run = {IN_FLOATS(cuda_replay_gemm)}, .supports = is_portable_gemm},
    {{"gemm_cublas_int8", "int8 matmuls"},
     .run = {FOR_ANY_FLOAT(cublas_int8_gemm)}, .supports = is_int8},
    {{"gemm_wgmma_few_rows", "float16, bfloat16 and TF32 matmuls of up to 256 aligned rows, on "
                             "Hopper"},
     .run = {.float32 = hopper_few_rows}, .supports = suits_few_rows,
     .is_default = wants_few_rows},
    {{"gemm_wgmma", "native and invariant float16, bfloat16 and TF32 matmuls, on Hopper"},
     .run = {FOR_ANY_FLOAT(run_wgmma)}, .supports = suits_wgmma, .is_default = wants_wgmma},
    {{"gemm_wmma", "mma, and native float16, bfloat16 and TF32 matmuls, given 120 KiB of shared "
                   "memory"},
     .run = {FOR_ANY_FLOAT(run_wmma_four_stages)}, .supports = suits_four_stages,
     .is_default = wants_wmma},
    {{"gemm_wmma_two_stages", "mma, and native float16, bfloat16 and TF32 matmuls"},
     .run = {FOR_ANY_FLOAT(run_wmma_two_stages)}, .supports = suits_wmma,
     .is_default = wants_wmma},
    {{"gemm_cublas", "floating matmuls, in the native and torch profiles"},
     .run = {FOR_ANY_FLOAT(run_cublas)}, .supports = suits_cublas},
    END_OF_KERNELS,
};

const KernelEntry mixed_gemm_kernels[] = {
    {{"mixed_gemm_mma", "16-bit rows times an int8 weight, all aligned to 16 bytes, from compute "
                        "capability 8.0 on"},
     .run = {.float32 = cuda_int8_weights}, .supports = suits_int8_weights},
    {{"mixed_gemm_chains", "a few rows times any narrower weight"},
     .run = {.float32 = cuda_mixed_chains}},
    END_OF_KERNELS,
};

const KernelEntry scaled_gemm_kernels[] = {
    {{"scaled_gemm_wgmma", "native and invariant float8 matmuls, on Hopper"},
     .run = {.float32 = run_scaled_wgmma}, .supports = suits_scaled_wgmma,
     .is_default = wants_wgmma},
    {{"scaled_gemm_cublaslt", "float8 matmuls, from compute capability 8.9 on"},
     .run = {.float32 = cublas_scaled_gemm}, .supports = suits_cublaslt},
    END_OF_KERNELS,
};

const KernelEntry grouped_gemm_kernels[] = {
    {{"grouped_gemm_wgmma", "16-bit matmuls of groups on Hopper, if invariant or with gemm=wgmma"},
     .run = {.float32 = hopper_grouped_gemm}, .supports = has_device_ends},
    {{"grouped_gemm_cublas", "native 16-bit matmuls of groups of rows"},
     .run = {.float32 = run_grouped_cublas}, .supports = has_host_ends},
    END_OF_KERNELS,
};
// clang-format on

/* The CUDA backend's kernels, and the predicates that registry.c chooses among them by. Those named
 * after a value type are builds of one source file. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/pointwise/function_flags.h"

#define VARIANT(name) JOIN(name, VALUE_NAME)

TN_BEGIN_DECLS

extern const Backend cuda_backend, cuda_executor;

/* native/ */
Kernel cuda_copy, cuda_gather, cuda_triangle, cuda_sequence;
Kernel cuda_cast_float32, cuda_cast_float64, cuda_cast_int64;
Kernel cuda_pointwise_float32, cuda_pointwise_float64, cuda_pointwise_int64, cuda_pointwise_sum;
Kernel cuda_reduce_float32, cuda_reduce_float64, cuda_reduce_int64;
Kernel cuda_batch_norm_float32, cuda_batch_norm_float64;
Kernel cuda_tiled_batch_norm, cuda_small_batch_norm, cuda_resident_batch_norm;
Kernel cuda_batch_norm_backward_float32, cuda_batch_norm_backward_float64;
Kernel wmma_gemm_four_stages, wmma_gemm_two_stages;
Kernel cuda_int8_weights;
KernelPredicate suits_int8_weights;
Kernel cuda_rowwise_float32, cuda_rowwise_float64, cuda_resident_rows;
Kernel cuda_affine_gradients_float32, cuda_affine_gradients_float64;
Kernel cuda_interpolate_float32, cuda_interpolate_float64;
Kernel cuda_nll_float32, cuda_nll_float64, cuda_step_float32, cuda_step_float64;
Kernel cuda_scan_float32, cuda_scan_float64, cuda_scan_int64;
Kernel cuda_lookup, cuda_scatter_float32, cuda_scatter_float64, cuda_scatter_int64;
Kernel cuda_scatter_lines_float32, cuda_scatter_lines_float64, cuda_scatter_lines_int64;
Kernel cuda_sort, cuda_pick, cuda_linspace;
Kernel cuda_histogram_float32, cuda_histogram_float64, cuda_histogram_int64;
Kernel cuda_conv_float32, cuda_conv_float64;
Kernel cuda_pool_float32, cuda_pool_float64, cuda_pool_int64, cuda_pool_gradients;
Kernel cuda_batch_norm_in_registers, cuda_rotate, cuda_add_norm, cuda_scatter_few,
    cuda_short_softmax;
KernelPredicate channels_fit_registers, registers_are_quickest, assigns_few_slices,
    is_short_softmax;
bool batch_norm_suits_tiles(const void *problem);
bool batch_norm_is_small(const void *problem);
KernelPredicate channels_can_reside, rows_can_reside, suits_pool_gradients;
KernelPredicate lines_fit_shared_memory, lines_are_short_or_many;
bool has_room_for_four_stages(const Launch *launch);
Kernel cuda_attention_tf32x3, cuda_attention_float64_mma;
Kernel cuda_attention_fma_float32, cuda_attention_fma_float64;

/* hopper/ */
Kernel hopper_gemm, hopper_grouped_gemm, hopper_scaled_gemm;
Kernel hopper_few_rows;
bool fits_hopper_few_rows(const void *problem);
bool few_rows_outrun_cublas(const void *problem);
KernelPredicate few_rows_outrun_large_tiles;

/* replay/ */
Kernel cuda_portable_attention_float32, cuda_portable_attention_float64;
Kernel cuda_replay_reduce_float32, cuda_replay_reduce_float64;
Kernel cuda_reduce_pairwise_float32, cuda_reduce_pairwise_float64;
Kernel cuda_sum_pairwise_float32, cuda_sum_pairwise_float64, cuda_sum_resident;
bool summed_rows_can_reside(const void *problem);
Kernel cuda_replay_map_float32, cuda_replay_map_float64, cuda_fused_math;
bool needs_fused_math(Function function);
Kernel cuda_replay_scan_float32, cuda_replay_scan_float64;
Kernel cuda_scan_pairwise_float32, cuda_scan_pairwise_float64;
Kernel cuda_replay_gemm_float32, cuda_replay_gemm_float64;
Kernel cuda_split_chains_float32, cuda_split_chains_float64;
Kernel cuda_few_row_chains, cuda_mixed_chains;
KernelPredicate chain_tiles_are_few;
Kernel cuda_replay_conv_float32, cuda_replay_conv_float64;

/* attention/ and hopper/: invariant attention, which needs no plan */
Kernel mma_attention, hopper_attention;
KernelPredicate suits_hopper_attention, fills_hopper_tiles;
Kernel mma_attention_backward, hopper_attention_backward;

/* vendor/ */
Kernel cublas_grouped_gemm;
Kernel cublas_gemm, cublas_int8_gemm, cublas_scaled_gemm, cudnn_batch_norm, cudnn_conv;
Kernel cudnn_attention, cudnn_attention_backward;

static inline bool has_tf32_and_bfloat16(const Launch *launch) {
    return launch->hardware->compute_capability >= 80;
}

/* The kernels in hopper/ run on no other generation, not even a later one. */
static inline bool is_hopper(const Launch *launch) {
    return launch->hardware->compute_capability == 90;
}

TN_END_DECLS

/* The micro-kernels of GEMMs that follow a plan. */
#pragma once

#include "backends/cpu/gemm/packed.h"

#define multiply_as_planned VARIANT(multiply_as_planned)
#define multiply_in_chain VARIANT(multiply_in_chain)

/* Adds up each element's products in the order of launch->plan. */
tn_status multiply_as_planned(Launch *launch, const PackedGemm *matmul, tn_dtype a_dtype,
                              tn_dtype b_dtype, tn_dtype output_dtype);

void multiply_in_chain(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                       int64_t k_count, bool first);

#if !VECTOR_FUSES
#define multiply_in_new_chain VARIANT(multiply_in_new_chain)

/* Sums a block of K from zero with fused multiply-adds, and then adds that to the sums. It gives
 * the bits of multiply_natively where vectors do not fuse. */
void multiply_in_new_chain(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                           int64_t k_count, bool first);
#endif

#ifdef VALUE_FLOAT32
#define multiply_in_blocks VARIANT(multiply_in_blocks)

/* Adds the products in blocks, as a tensor core does. `k_count` is a multiple of its block. */
void multiply_in_blocks(const MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                        int64_t k_count, bool first);
#endif

#if defined(VALUE_FLOAT32) && VECTOR_HAS_HALVES
#define multiply_streamed_blocks VARIANT(multiply_streamed_blocks)

/* MicroKernel.multiply_streamed for a tensor core whose block divides STRETCH. */
void multiply_streamed_blocks(const MicroKernel *kernel, Value *sums, const Value *a, const char *b,
                              int64_t stride, int64_t k_count, bool first);
#endif

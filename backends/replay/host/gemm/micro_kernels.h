/* What a plan's products are multiplied by. */
#pragma once

#include "backends/cpu/gemm/packed.h"

#define multiply_in_chain VARIANT(multiply_in_chain)

void multiply_in_chain(const Unit *unit, Value *sums, const Value *a, const Value *b, int64_t depth,
                       bool first);

#if !VECTOR_FUSES
#define multiply_in_new_chain VARIANT(multiply_in_new_chain)

/* The same, but fused, and from zero: the chain's sum is added afterwards. */
void multiply_in_new_chain(const Unit *unit, Value *sums, const Value *a, const Value *b,
                           int64_t depth, bool first);
#endif

#ifdef VALUE_FLOAT32
#define multiply_in_blocks VARIANT(multiply_in_blocks)

/* As tensor cores do. The depth is a multiple of their block. */
void multiply_in_blocks(const Unit *unit, Value *sums, const Value *a, const Value *b,
                        int64_t depth, bool first);
#endif

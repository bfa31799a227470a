/* The online softmax of PyTorch's CPU kernel, in ATen's native/cpu/FlashAttentionKernel.cpp. */
#pragma once

#include "backends/replay/host/attention/online_softmax.h"

#define weigh_block_as_cpu VARIANT(weigh_block_as_cpu)

/* As weigh_block, for scores that are already scaled and masked. */
float weigh_block_as_cpu(const Softmax *softmax, Progress *progress, float *scores, int64_t count);

/* Attention as one of PyTorch's fused kernels runs it. */
#pragma once

#include "ops/attention/problem.h"
#include "ops/attention/scores.h"

/* `view` has four dims. */
Heads heads_in(const View *view);

/* Fills in all but the output and the log-sum-exp. A boolean mask becomes the backend's bias. */
tn_status describe_attention(Call *call, Attention *attention, const AttentionArgs *args,
                             AttentionBackend backend);

/* The layout of the output or of a gradient. The memory-efficient kernel keeps a row's heads
 * together, and the others follow the input. */
DimOrder fused_order(AttentionBackend backend, const View *input);

/* Asks for result 0, in the backend's layout, and for the log-sum-exp as result 1 if it is wanted.
 */
tn_status attend_fused(Call *call, const AttentionArgs *args, AttentionBackend backend,
                       bool gives_logsumexp);

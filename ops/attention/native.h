/* Attention by a device's own kernels, which imitate none of PyTorch's. */
#pragma once

#include "ops/attention/problem.h"
#include "ops/attention/scores.h"

/* Sees a tensor as [batch, heads, rows, columns], where the batch stands for all of the result's
 * dims before the last three. Only several such dims that do not merge take a copy. */
tn_status as_heads(Call *call, Heads *heads, View view, const Shape *result);

/* Fills in all but the output and the log-sum-exp. `shape` is the result's. */
tn_status describe_natively(Call *call, Attention *problem, const AttentionArgs *args,
                            const Shape *shape);

/* Neither shape is empty. It asks for result 0, and for the log-sum-exp as result 1 if that is
 * wanted, in which case the scores must have all of the result's leading dims. */
tn_status attend_natively(Call *call, const AttentionArgs *args, const AttentionShapes *shapes,
                          bool gives_logsumexp);

/* Attention by a device's own kernels, which imitate none of PyTorch's. */
#pragma once

#include "ops/attention/scores.h"

/* Neither shape is empty. It asks for result 0, and for the log-sum-exp as result 1 if that is
 * wanted, in which case the scores must have all of the result's leading dims. */
tn_status attend_natively(Call *call, const AttentionArgs *args, const AttentionShapes *shapes,
                          bool gives_logsumexp);

/* Attention's gradients as PyTorch's fused kernels compute them. */
#pragma once

#include "ops/attention/backward_problem.h"
#include "ops/attention/scores.h"

/* Finds the gradients of query, key and value, and the mask's if it is wanted. They are
 * temporaries, laid out as the backend's are. The mask's has the shape of the scores. */
tn_status differentiate_fused(Call *call, View found[GRADIENTS], const AttentionArgs *args,
                              AttentionBackend backend);

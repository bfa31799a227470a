/* Attention's gradients by Tenon's own kernels for tensor cores. */
#pragma once

#include "ops/attention/backward_problem.h"
#include "ops/attention/scores.h"

/* Asks for the results that are wanted, and fills them. */
tn_status differentiate_in_tiles(Call *call, const AttentionArgs *args,
                                 const AttentionShapes *shapes);

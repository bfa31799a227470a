/* Attention's gradients, built from other ops, a block of queries at a time. */
#pragma once

#include "ops/attention/backward_problem.h"
#include "ops/attention/scores.h"

/* Finds the gradients that are wanted, as temporaries of the scores' dtype. The mask's has the
 * shape of the scores. */
tn_status differentiate_in_parts(Call *call, View found[GRADIENTS], const AttentionArgs *args,
                                 const AttentionShapes *shapes);

/* Undoes a broadcast from `shape`. The sums keep their dims. */
tn_status sum_broadcast(Call *call, View *gradient, const Shape *shape);

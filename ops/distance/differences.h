/* Reductions of the differences between two sets of points, made a part at a time. */
#pragma once

#include "dispatch/op.h"

/* Batches of points and of their pairs, all of one floating dtype. */
typedef struct PointSets {
    View x1, x2; /* [B, P, M] and [B, R, M] */
    double p;
    View factors, distances; /* [B, P, R], for the gradient alone */
} PointSets;

/* Each gives a dense temporary: the distances, [B, P, R]; or [B, P, M], the sums over the second
 * set of a pair's factor times the slope of |difference|^p / p. No dim may be empty. */
tn_status measure_differences(Call *call, View *distances, const PointSets *sets);
tn_status sum_slopes(Call *call, View *sums, const PointSets *sets);

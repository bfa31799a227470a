/* The sums across the lanes of many vectors at once, as a tile of dot products ends. */
#pragma once

#include "backends/cpu/simd/vector.h"

/* Lane i of the result is the sum of the lanes of x[i]. It overwrites the VECTOR_LANES vectors.
 * Each round halves their number, so a sum takes three instructions at any vector length. */
SPECIALISED Vector sum_lanes_of_each(Vector *x) {
    const Mask lanes = lane_indices();
#pragma GCC unroll 4
    for (int half = VECTOR_LANES / 2; half > 0; half /= 2) {
        const Mask source = ((lanes & half) != 0) & VECTOR_LANES;
#pragma GCC unroll 8
        for (int i = 0; i < half; i++)
            x[i] = vector_shuffle(x[i], x[i + half], source + lanes) +
                   vector_shuffle(x[i], x[i + half], source + (lanes ^ half));
    }
    return x[0];
}

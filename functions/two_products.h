/* a * b + sign * c * d: half of a rotation, or a matmul's scale and bias. It is a step of ops that
 * imitate no kernel of PyTorch's, and has no fidelity rule, so that they are labelled approximate.
 */
#pragma once

#include "functions/function.h"

FORMULA Value two_products_formula(Evaluation *e) {
    return times_plus(e->x[0], e->x[1], e->x[4] * e->x[2] * e->x[3]);
}

#if BUILDING(DEFINITIONS)
static Real exact_two_products(const Real *x) {
    return add(mul(x[0], x[1]), mul(mul(x[4], x[2]), x[3]));
}

const FunctionTraits two_products_traits = {.exact = exact_two_products};
#endif

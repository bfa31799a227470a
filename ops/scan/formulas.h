/* The operation of a scan, for the kernels that take both sums and products. */
#pragma once

#include "ops/value.h"

FORMULA Value scan_identity(bool multiplies) {
    return multiplies ? 1 : 0;
}

FORMULA Value scan_combine(bool multiplies, Value a, Value b) {
    return multiplies ? times(a, b) : plus(a, b);
}

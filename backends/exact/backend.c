#include "dispatch/kernel.h"

extern const KernelSet cpu_kernels_scalar_int64;

static const KernelSet floating_kernels = {{NULL}};

/* Integers and copies have no rounding to avoid. */
const Backend exact_backend = {"mpfr", &floating_kernels, &floating_kernels,
                               .int64 = &cpu_kernels_scalar_int64};

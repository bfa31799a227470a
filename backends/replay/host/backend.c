#include "backends/cpu/simd/processor.h"
#include "dispatch/kernel.h"

#define DECLARE(isa)                                                                               \
    extern const KernelSet host_kernels_##isa##_float32, host_kernels_##isa##_float64;
FOR_EACH_HOST_ISA(DECLARE)
extern const KernelSet host_kernels_scalar_float80;

#define EXECUTOR(isa)                                                                              \
    {#isa, &host_kernels_##isa##_float32, &host_kernels_##isa##_float64, NULL,                     \
     &host_kernels_scalar_float80},
const Backend cpu_executors[] = {FOR_EACH_HOST_ISA(EXECUTOR)};

#include "backends/cpu/simd/processor.h"
#include "dispatch/kernel.h"

#define DECLARE(isa)                                                                               \
    extern const KernelSet cpu_kernels_##isa##_float32, cpu_kernels_##isa##_float64,               \
        cpu_kernels_##isa##_int64;
FOR_EACH_HOST_ISA(DECLARE)

#define BACKEND(isa)                                                                               \
    {#isa, &cpu_kernels_##isa##_float32, &cpu_kernels_##isa##_float64, &cpu_kernels_##isa##_int64, \
     NULL},
const Backend cpu_backends[] = {FOR_EACH_HOST_ISA(BACKEND)};

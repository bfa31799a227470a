#include "dispatch/kernel.h"

extern const KernelSet host_kernels_scalar_float32, host_kernels_scalar_float64,
    host_kernels_scalar_float80;
extern const KernelSet host_kernels_avx2_float32, host_kernels_avx2_float64;
extern const KernelSet host_kernels_avx512_float32, host_kernels_avx512_float64;

const Backend cpu_executors[] = {
    [ISA_SCALAR] = {"scalar", &host_kernels_scalar_float32, &host_kernels_scalar_float64, NULL,
                    &host_kernels_scalar_float80},
#if TENON_ISA_COUNT > 1
    [ISA_AVX2] = {"avx2", &host_kernels_avx2_float32, &host_kernels_avx2_float64, NULL,
                  &host_kernels_scalar_float80},
#endif
#if TENON_ISA_COUNT > 2
    [ISA_AVX512] = {"avx512", &host_kernels_avx512_float32, &host_kernels_avx512_float64, NULL,
                    &host_kernels_scalar_float80},
#endif
};

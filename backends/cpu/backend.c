#include "dispatch/kernel.h"

extern const KernelSet cpu_kernels_scalar_float32, cpu_kernels_scalar_float64,
    cpu_kernels_scalar_int64;
extern const KernelSet cpu_kernels_avx2_float32, cpu_kernels_avx2_float64, cpu_kernels_avx2_int64;
extern const KernelSet cpu_kernels_avx512_float32, cpu_kernels_avx512_float64,
    cpu_kernels_avx512_int64;

const Backend cpu_backends[] = {
    [ISA_SCALAR] = {"scalar", &cpu_kernels_scalar_float32, &cpu_kernels_scalar_float64,
                    &cpu_kernels_scalar_int64, NULL},
#if TENON_ISA_COUNT > 1
    [ISA_AVX2] = {"avx2", &cpu_kernels_avx2_float32, &cpu_kernels_avx2_float64,
                  &cpu_kernels_avx2_int64, NULL},
#endif
#if TENON_ISA_COUNT > 2
    [ISA_AVX512] = {"avx512", &cpu_kernels_avx512_float32, &cpu_kernels_avx512_float64,
                    &cpu_kernels_avx512_int64, NULL},
#endif
};

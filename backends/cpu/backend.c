#include "dispatch/kernel.h"

extern const KernelSet cpu_kernels_scalar_float32, cpu_kernels_scalar_float64,
    cpu_kernels_scalar_int64;
extern const KernelSet cpu_kernels_avx2_float32, cpu_kernels_avx2_float64, cpu_kernels_avx2_int64;
extern const KernelSet cpu_kernels_avx512_float32, cpu_kernels_avx512_float64,
    cpu_kernels_avx512_int64;

const Backend cpu_backend_scalar = {"scalar", &cpu_kernels_scalar_float32,
                                    &cpu_kernels_scalar_float64, &cpu_kernels_scalar_int64, NULL};
const Backend cpu_backend_avx2 = {"avx2", &cpu_kernels_avx2_float32, &cpu_kernels_avx2_float64,
                                  &cpu_kernels_avx2_int64, NULL};
const Backend cpu_backend_avx512 = {"avx512", &cpu_kernels_avx512_float32,
                                    &cpu_kernels_avx512_float64, &cpu_kernels_avx512_int64, NULL};

#include "dispatch/kernel.h"

extern const KernelSet host_kernels_scalar_float32, host_kernels_scalar_float64,
    host_kernels_scalar_float80;
extern const KernelSet host_kernels_avx2_float32, host_kernels_avx2_float64;
extern const KernelSet host_kernels_avx512_float32, host_kernels_avx512_float64;

const Backend cpu_executor_scalar = {"scalar", &host_kernels_scalar_float32,
                                     &host_kernels_scalar_float64, NULL,
                                     &host_kernels_scalar_float80};
const Backend cpu_executor_avx2 = {"avx2", &host_kernels_avx2_float32, &host_kernels_avx2_float64,
                                   NULL, &host_kernels_scalar_float80};
const Backend cpu_executor_avx512 = {"avx512", &host_kernels_avx512_float32,
                                     &host_kernels_avx512_float64, NULL,
                                     &host_kernels_scalar_float80};

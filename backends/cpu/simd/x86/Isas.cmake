set(TENON_ISAS "scalar;avx2;avx512" CACHE STRING "The instruction sets to build CPU kernels for")
if(NOT TENON_ISAS MATCHES "^scalar(;avx2(;avx512)?)?$")
  message(FATAL_ERROR "TENON_ISAS must be scalar;avx2;avx512, or a beginning of that")
endif()

set(TENON_scalar_OPTIONS $<$<CONFIG:Release>:-O2>) # few machines run it, and -O3 takes long
# GCC would unroll the scalar tail of each vectorised loop, which makes kernels a fifth larger.
set(TENON_avx2_OPTIONS -mavx2 -mfma -mf16c $<$<C_COMPILER_ID:GNU>:--param=max-peel-branches=2>)
set(TENON_avx512_OPTIONS ${TENON_avx2_OPTIONS}
  -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)

# Reading this header for each kernel would take a sixth of the build's time.
set(TENON_avx2_SLOW_HEADERS <immintrin.h>)
set(TENON_avx512_SLOW_HEADERS <immintrin.h>)

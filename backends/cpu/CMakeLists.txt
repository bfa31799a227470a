target_sources(tenon_core PRIVATE backend.c walk.c)

set(scalar_options "")
set(avx2_options -mavx2 -mfma -mf16c)
set(avx512_options ${avx2_options}
  -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)

set(common_sources fold_runs.c kernel_set.c pointwise.c pool.c reduce.c run.c scan.c)
set(float32_sources
  batch_norm.c conv.c elementary.c gemm.c gemm_packed.c gemm_thin.c rowwise.c)
set(float64_sources ${float32_sources} sequence.c)
set(int64_sources copy.c gather.c)

foreach(isa scalar avx2 avx512)
  foreach(value_type float32 float64 int64)
    set(kernels tenon_cpu_${isa}_${value_type})
    tenon_add_kernels(${kernels} ${value_type} ${common_sources} ${${value_type}_sources})
    target_compile_definitions(${kernels} PRIVATE ISA_NAME=${isa})
    # -fopenmp-simd honours `#pragma omp simd` and links no OpenMP runtime.
    target_compile_options(${kernels} PRIVATE ${${isa}_options} -fopenmp-simd)
    target_link_libraries(${kernels} PRIVATE Tenon::sleef)
    set_property(GLOBAL APPEND PROPERTY TENON_OBJECTS $<TARGET_OBJECTS:${kernels}>)
  endforeach()
endforeach()

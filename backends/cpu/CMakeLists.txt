target_sources(tenon_core PRIVATE backend.c index/keys.c index/triangle.c sort.c walk.c
  ${TENON_ARCHITECTURE_DIR}/float_mode.c ${TENON_ARCHITECTURE_DIR}/probe.c
  ${TENON_ARCHITECTURE_SOURCES})

set(common_sources
  cast.c
  run.c scan.c
  pool/forward.c
  index/scatter.c
  pointwise/function_table.c pointwise/math_loops.c pointwise/pointwise.c
  histogram.c
  reduce/reduce.c reduce/runs.c)
set(gemm_sources conv/patches.c gemm/operands.c gemm/packed.c)
set(float32_sources
  ${gemm_sources} gemm/gemm.c gemm/thin.c
  attention/blocks.c attention/decoding.c attention/panels.c attention/tasks.c
  batch_norm/batch_norm.c batch_norm/channels.c nll.c step.c
  pool/backward.c pool/planes.c
  gpu_draw.c interpolate/interpolate.c
  rowwise/affine_gradients.c rowwise/norm.c rowwise/rowwise.c rowwise/softmax.c)
set(float64_sources ${float32_sources} rowwise/softmax_floats.c sequence.c)
list(APPEND float32_sources gemm/narrow_gemv.c gemm/narrow_pairs.c)
list(APPEND float64_sources gemm/narrow_gemv.c)
set(direct_conv_sources conv/direct.c conv/micro_kernels.c conv/staging.c)
set(int64_sources copy.c index/gather.c registry.c)

foreach(value_type float32 float64 int64)
  tenon_function_sources(functions HOST_KERNELS ${value_type} c
    backends/cpu/pointwise/function_loops.h)
  # A second, narrower copy of each loop would speed up only the last few elements of a run.
  set_property(SOURCE ${functions} APPEND PROPERTY
    COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:--param=vect-epilogues-nomask=0>)
  foreach(isa IN LISTS TENON_ISAS)
    tenon_add_host_kernels(cpu ${isa} ${value_type}
      ${common_sources} ${${value_type}_sources} ${functions})
  endforeach()
  target_sources(tenon_cpu_${TENON_BASELINE_ISA}_${value_type} PRIVATE index/combine.c)
endforeach()
foreach(value_type float32 float64)
  target_sources(tenon_cpu_${TENON_BASELINE_ISA}_${value_type} PRIVATE interpolate/taps.c)
  foreach(isa IN LISTS TENON_ISAS)
    if(NOT isa STREQUAL scalar)
      target_sources(tenon_cpu_${isa}_${value_type} PRIVATE ${direct_conv_sources})
    endif()
  endforeach()
endforeach()
target_sources(tenon_cpu_${TENON_BASELINE_ISA}_float64 PRIVATE conv/padding.c conv/tiles.c)

# Only plans accumulate in the x87's type. They borrow these.
tenon_add_host_kernels(cpu ${TENON_BASELINE_ISA} float80 ${gemm_sources} index/combine.c index/scatter.c
  interpolate/interpolate.c interpolate/taps.c run.c)

# These files unroll their hot loops themselves. More optimisation only makes copies of them.
set_property(SOURCE attention/panels.c ${direct_conv_sources} gemm/thin.c APPEND PROPERTY
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
# These gain nothing by a copy of a function for each constant that it is called with.
set_source_files_properties(conv/patches.c gemm/packed.c
  PROPERTIES COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:--param=ipa-cp-eval-threshold=1000000>)
tenon_optimise_when_sanitized(copy.c run.c gemm/operands.c gemm/packed.c pointwise/pointwise.c)

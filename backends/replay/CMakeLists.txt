target_sources(tenon_core PRIVATE
  batch_norm.c batch_norm_backward.c batch_norm_cpu.c batch_norm_cudnn.c norm.c pointwise.c
  procedures.c reduce.c replay.c softmax.c
  host/backend.c host/row_blocks.c host/special_unit_tables.c
  portable/batch_norm.c portable/moments.c portable/procedures.c
  portable/reduce.c portable/rows.c)

set(float80_sources cascade.c chain.c elements.c fold.c kernel_set.c pairwise.c pairwise_scan.c
  product.c scan.c strip.c tree.c)
set(vector_sources ${float80_sources} dense_scan.c dense_sums.c map.c pairwise_sums.c)
set(float64_sources ${vector_sources})
set(float32_sources ${vector_sources} rows.c tensor_core.c)
foreach(value_type float32 float64 float80)
  list(TRANSFORM ${value_type}_sources PREPEND host/)
endforeach()

foreach(isa scalar avx2 avx512)
  tenon_add_host_kernels(replay ${isa} float32 ${float32_sources})
  tenon_add_host_kernels(replay ${isa} float64 ${float64_sources})
endforeach()
tenon_add_host_kernels(replay scalar float80 ${float80_sources})

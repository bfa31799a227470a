target_sources(tenon_core PRIVATE backend.c walk.c)

set(common_sources
  fold_runs.c function_table.c kernel_set.c pointwise.c pool.c reduce.c run.c scan.c)
set(product_sources conv.c gemm.c gemm_packed.c)
set(float32_sources
  ${product_sources} batch_norm.c channels.c gemm_thin.c norm.c products.c
  rowwise.c softmax.c)
set(float64_sources ${float32_sources} sequence.c)
set(int64_sources copy.c gather.c)

foreach(value_type float32 float64 int64)
  tenon_function_sources(functions HOST_KERNELS ${value_type} c backends/cpu/function_loops.h)
  foreach(isa scalar avx2 avx512)
    tenon_add_host_kernels(cpu ${isa} ${value_type}
      ${common_sources} ${${value_type}_sources} ${functions})
  endforeach()
endforeach()

# Only plans accumulate in the x87's type. They borrow these.
tenon_add_host_kernels(cpu scalar float80 ${product_sources} pool.c run.c)

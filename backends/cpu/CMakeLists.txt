target_sources(tenon_core PRIVATE backend.c walk.c)

set(common_sources fold_runs.c kernel_set.c pointwise.c pool.c reduce.c run.c scan.c)
set(product_sources conv.c gemm.c gemm_packed.c)
set(float32_sources
  ${product_sources} batch_norm.c channels.c elementary.c gemm_thin.c norm.c products.c
  rowwise.c softmax.c)
set(float64_sources ${float32_sources} sequence.c)
set(int64_sources copy.c gather.c)

foreach(isa scalar avx2 avx512)
  foreach(value_type float32 float64 int64)
    tenon_add_host_kernels(cpu ${isa} ${value_type} ${common_sources} ${${value_type}_sources})
  endforeach()
endforeach()

# Only plans accumulate in the x87's type. They borrow these.
tenon_add_host_kernels(cpu scalar float80 ${product_sources} pool.c run.c)

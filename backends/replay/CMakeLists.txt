target_sources(tenon_core PRIVATE
  batch_norm.c batch_norm_backward.c batch_norm_cpu.c batch_norm_cudnn.c batch_norm_portable.c
  norm_backward.c weight_norm.c
  moments.c nll.c norm.c pointwise.c pool.c procedures.c reduce.c replay.c softmax.c
  host/sort/sort.c host/sort/unstable.c
  host/backend.c host/gemm/terms.c host/nll_cascade.c host/rowwise/row_blocks.c
  special_activations.c special_unit_tables.c)

set(float80_sources
  elements.c
  gemm/chain.c gemm/conv.c gemm/gemm.c gemm/tile_chain.c gemm/tiles.c
  reduce/cascade.c reduce/output_tile.c reduce/pairwise.c reduce/reduce.c reduce/tree.c
  scan/pairwise.c scan/scan.c)
set(float64_sources
  ${float80_sources} depthwise.c map.c reduce/dense_sums.c reduce/pairwise_sums.c scan/dense.c)
set(float32_sources ${float64_sources} registry.c
  attention/attention.c attention/backward.c attention/backward_tiled.c
  attention/blocks.c attention/cpu_softmax.c
  attention/invariant.c attention/online_softmax.c attention/products.c attention/score_gradients.c attention/shown_keys.c
  gemm/scaled_gemm.c gemm/streamed.c gemm/tensor_core.c gemm/winograd.c
  depthwise_backward.c rowwise/rowwise.c)
foreach(value_type float32 float64 float80)
  list(TRANSFORM ${value_type}_sources PREPEND host/)
endforeach()

foreach(isa IN LISTS TENON_ISAS)
  tenon_add_host_kernels(replay ${isa} float32 ${float32_sources})
  tenon_add_host_kernels(replay ${isa} float64 ${float64_sources})
endforeach()
tenon_add_host_kernels(replay ${TENON_BASELINE_ISA} float80 ${float80_sources})

# A plan's pooling is scalar code, which gains nothing from other instruction sets.
foreach(value_type float32 float64 float80)
  target_sources(tenon_replay_${TENON_BASELINE_ISA}_${value_type} PRIVATE host/pool.c)
endforeach()

tenon_optimise_when_sanitized(host/elements.c host/gemm/chain.c host/gemm/tile_chain.c host/gemm/tiles.c
  host/reduce/output_tile.c host/reduce/reduce.c host/reduce/tree.c)

# Its time goes into the tensor core's kernels, and its own loops are scalar.
if(NOT TENON_SANITIZE)
  set_source_files_properties(host/attention/backward_tiled.c
    PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
endif()

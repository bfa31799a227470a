include(Architectures.cmake)
if(NOT architectures)
  message(STATUS "Tenon: the CUDA backend is left out (${reason})")
  return()
endif()
message(STATUS "Tenon: the CUDA backend is built for ${architectures}")

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_ARCHITECTURES ${architectures})
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

set(common_sources common/function_table.c native/pool.cu native/reduce.cu native/scan.cu
  native/scatter.cu native/scatter_lines.cu)
list(APPEND common_sources native/cast.cu native/histogram.cu)
set(floating_sources ${common_sources}
  native/attention.cu replay/attention.cu
  native/affine_gradients.cu native/interpolate.cu
  native/batch_norm.cu native/conv.cu native/rowwise.cu
  native/nll.cu native/step.cu
  replay/gemm_and_conv.cu replay/reduce.cu replay/reduce_pairwise.cu replay/scan.cu
  replay/gemm_split.cu replay/scan_pairwise.cu)
foreach(value_type float32 float64 int64)
  tenon_function_sources(${value_type}_functions CUDA_KERNELS ${value_type} cu
    backends/cuda/common/function_kernels.cuh)
endforeach()
tenon_add_kernels(tenon_cuda_float32 float32 ${floating_sources} ${float32_functions}
  common/clusters.cu native/batch_norm_resident.cu native/batch_norm_small.cu
  replay/gemm_few_rows.cu
  native/softmax_short.cu
  native/batch_norm_registers.cu native/rotate.cu native/scatter_few.cu replay/sum_resident.cu
  native/batch_norm_tiled.cu native/gemm_wmma.cu native/pool_gradients.cu native/rowwise_resident.cu)
tenon_add_kernels(tenon_cuda_float64 float64 ${floating_sources} ${float64_functions}
  native/sequence.cu)
tenon_add_kernels(tenon_cuda_int64 int64 ${common_sources} ${int64_functions}
  common/alarm.cu native/copy.cu native/gather.cu native/keys.cu native/sort.cu native/triangle.cu
  vendor/cublas_grouped.cu)
tenon_add_kernels(tenon_cuda_fused float64 replay/fused_math.cu)
set_target_properties(tenon_cuda_fused PROPERTIES TENON_FUSES ON)

# These need sm_80's instructions. A build for sm_75 alone has them as PTX, for later GPUs.
tenon_add_kernels(tenon_cuda_ampere float32 attention/mma_attention.cu attention/spans.cu
  attention/gradients.cu attention/gradients_mma.cu native/gemm_int8_weights.cu)
list(TRANSFORM architectures REPLACE "^7.*" 80-virtual OUTPUT_VARIABLE from_ampere)
set_target_properties(tenon_cuda_ampere PROPERTIES CUDA_ARCHITECTURES "${from_ampere}")

# wgmma exists only in sm_90a, whose code runs on no other GPU. Every build has these kernels in that
# one form, and the registry offers them to compute capability 9.0 alone.
tenon_add_kernels(tenon_cuda_hopper float32
  hopper/gemm.cu hopper/gemm_few_rows.cu hopper/gemm_groups.cu hopper/gemm_setup.cu hopper/scaled_gemm.cu
  attention/gradients_wgmma.cu
  hopper/attention.cu
  hopper/tma.cu
)
set_target_properties(tenon_cuda_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)

add_library(tenon_cuda MODULE attention_registry.c driver.c gemm_registry.c module.c registry.c
  vendor/cublas.c vendor/cublas_choices.c vendor/cublas_float8.c vendor/cublas_int8.c
  vendor/staging.c
  ${PROJECT_SOURCE_DIR}/runtime/dtype.c ${TENON_ARCHITECTURE_DIR}/float_mode.c
  ${PROJECT_SOURCE_DIR}/runtime/text.c)
target_link_libraries(tenon_cuda PRIVATE tenon_conventions
  tenon_cuda_float32 tenon_cuda_float64 tenon_cuda_int64 tenon_cuda_fused
  tenon_cuda_ampere tenon_cuda_hopper
  CUDA::cudart_static CUDA::cublas CUDA::cublasLt ${CMAKE_DL_LIBS})
target_link_options(tenon_cuda PRIVATE
  LINKER:--no-undefined LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tenon_cuda PROPERTIES SUFFIX .so.${PROJECT_VERSION}
  INSTALL_RPATH_USE_LINK_PATH ON)

tenon_find_nvidia_library(CUDNN cudnn_graph.h libcudnn.so.9)
if(CUDNN_DIRECTORY)
  target_sources(tenon_cuda PRIVATE
    vendor/cudnn_attention.c vendor/cudnn_attention_graph.c vendor/cudnn_fusion.c
    vendor/cudnn_batch_norm.c vendor/cudnn_conv.c vendor/cudnn_graph.c vendor/cudnn_library.c)
  target_include_directories(tenon_cuda SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_compile_definitions(tenon_cuda PRIVATE TENON_HAS_CUDNN)
  set_target_properties(tenon_cuda PROPERTIES
    BUILD_RPATH ${CUDNN_DIRECTORY} INSTALL_RPATH ${CUDNN_DIRECTORY})
else()
  message(STATUS "Tenon: cuDNN 9 was not found (set CUDNN_ROOT); convolutions will need cudnn=false")
endif()

cmake_minimum_required(VERSION 3.22)
project(Tenon VERSION 0.1.0 LANGUAGES C)

option(TENON_CUDA "Build the CUDA backend if a toolkit is found" ON)
option(TENON_TESTS "Build the tests (needs Check)" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "Tenon runs on x86-64 Linux only")
endif()
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Conventions.cmake)
find_package(Threads REQUIRED)
tenon_find_library(jansson jansson.h jansson libjansson-dev)
tenon_find_library(sleef sleef.h sleef libsleef-dev)
tenon_find_library(mpfr mpfr.h mpfr libmpfr-dev)
tenon_find_library(gmp gmp.h gmp libgmp-dev)

add_library(tenon_core OBJECT
  runtime/allocator.c
  runtime/context.c
  runtime/device.c
  runtime/dlpack.c
  runtime/dtype.c
  runtime/error.c
  runtime/graph.c
  runtime/host.c
  runtime/machines.c
  runtime/module.c
  runtime/order.c
  runtime/parallel.c
  runtime/plan_handle.c
  runtime/shape.c
  runtime/storage.c
  runtime/stream.c
  runtime/tensor.c
  runtime/tensor_views.c
  runtime/text.c
  runtime/timer.c
  runtime/version.c
  runtime/view.c
  dispatch/autocast.c
  dispatch/claims.c
  dispatch/dispatch.c
  dispatch/fields.c
  dispatch/iterator.c
  dispatch/launch.c
  dispatch/named_call.c
  dispatch/op_table.c
  dispatch/planning.c
  dispatch/promotion.c
  ops/attention/attention.c
  ops/batch_norm/batch_norm.c
  ops/batch_norm/cudnn_plan.c
  ops/batch_norm/plan.c
  ops/conv/conv.c
  ops/conv/geometry.c
  ops/conv/plan.c
  ops/gemm/gemm.c
  ops/gemm/plan.c
  ops/gemm/product.c
  ops/index/cat.c
  ops/index/gather.c
  ops/index/triangle.c
  ops/pointwise/arithmetic.c
  ops/pointwise/compare.c
  ops/pointwise/copy.c
  ops/pointwise/elementwise.c
  ops/pointwise/launch.c
  ops/pointwise/plan.c
  ops/pointwise/select.c
  ops/pointwise/unary.c
  ops/pool/plan.c
  ops/pool/pool.c
  ops/reduce/cpu_order.c
  ops/reduce/gpu_order.c
  ops/reduce/layout.c
  ops/reduce/plan.c
  ops/reduce/reduce.c
  ops/rowwise/norm.c
  ops/rowwise/norm_backward.c
  ops/rowwise/plan.c
  ops/rowwise/softmax.c
  ops/scan/cumsum.c
  ops/scan/plan.c
  ops/sequence/plan.c
  ops/sequence/sequence.c
  files/bundle.c
  files/case.c
  files/input.c
  files/json.c
  files/npy.c
  files/output.c
  files/safetensors.c)
target_link_libraries(tenon_core PRIVATE tenon_conventions Tenon::jansson)
set_source_files_properties(runtime/module.c PROPERTIES
  COMPILE_DEFINITIONS TENON_INSTALL_LIBDIR="${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(GLOBAL PROPERTY TENON_OBJECTS $<TARGET_OBJECTS:tenon_core>)

add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(backends/exact)
add_subdirectory(backends/replay)
include(cmake/Libraries.cmake)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tools)
  add_subdirectory(examples)
  include(cmake/Install.cmake)
endif()
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

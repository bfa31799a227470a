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
tenon_find_library(Jansson jansson.h jansson libjansson-dev)

add_library(tenon SHARED
  runtime/allocator.c
  runtime/context.c
  runtime/device.c
  runtime/dtype.c
  runtime/error.c
  runtime/host.c
  runtime/module.c
  runtime/parallel.c
  runtime/shape.c
  runtime/storage.c
  runtime/stream.c
  runtime/tensor.c
  runtime/tensor_views.c
  runtime/text.c
  runtime/timer.c
  runtime/version.c
  runtime/view.c
  dispatch/dispatch.c
  dispatch/iterator.c
  dispatch/launch.c
  dispatch/named_call.c
  dispatch/op_table.c
  dispatch/promotion.c
  ops/batch_norm/batch_norm.c
  ops/gemm/gemm.c
  ops/pointwise/arithmetic.c
  ops/pointwise/copy.c
  ops/pointwise/launch.c
  ops/reduce/reduce.c
  files/bundle.c
  files/case.c
  files/input.c
  files/json.c
  files/npy.c
  files/output.c
  files/safetensors.c)
add_library(Tenon::tenon ALIAS tenon)
target_include_directories(tenon PUBLIC include)
target_link_libraries(tenon PRIVATE tenon_conventions Jansson Threads::Threads ${CMAKE_DL_LIBS} m)
# The pool's threads run this code until the process ends, so it must never be unloaded.
target_link_options(tenon PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(tools)
add_subdirectory(examples)
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

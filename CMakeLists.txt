cmake_minimum_required(VERSION 3.22)
project(Tenon VERSION 0.1.0 LANGUAGES C)

set(TENON_CUDA AUTO CACHE STRING "The CUDA backend: AUTO for this machine's GPU, ON for all, or OFF")
option(TENON_MPI "Build the distributed library if an MPI is found" ${PROJECT_IS_TOP_LEVEL})
option(TENON_PYTHON "Build the Python extension, and install as a wheel is laid out" OFF)
option(TENON_TESTS "Build the tests (needs Check)" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(backends/cpu/simd/Architecture.cmake)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Conventions.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Functions.cmake)

add_library(tenon_core OBJECT)
target_link_libraries(tenon_core PRIVATE tenon_conventions Tenon::jansson)
set_source_files_properties(runtime/module.c PROPERTIES
  COMPILE_DEFINITIONS TENON_INSTALL_LIBDIR="${CMAKE_INSTALL_FULL_LIBDIR}")

tenon_optimise_when_sanitized(backends/cpu/walk.c dispatch/iterator.c
  runtime/dtype.c runtime/shape.c runtime/text.c runtime/view.c
  runtime/machine_file/decode.c runtime/machine_file/load.c runtime/machine_file/predictor.c)

add_subdirectory(runtime)
add_subdirectory(dispatch)
add_subdirectory(ops)
add_subdirectory(functions)
add_subdirectory(files)
add_subdirectory(machines)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(backends/exact)
add_subdirectory(backends/replay)
include(cmake/Libraries.cmake)
add_subdirectory(distributed)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tools)
  add_subdirectory(examples)
endif()
if(TENON_PYTHON)
  add_subdirectory(python)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
endif()
if(TENON_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

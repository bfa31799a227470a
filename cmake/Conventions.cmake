# How every part of Tenon is compiled.

include(GNUInstallDirs)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(c_options
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wmissing-prototypes -Wvla
  -Werror=switch
  # Nothing is fused unless the source says so. The other two change no value.
  -ffp-contract=off -fno-math-errno -fno-trapping-math
  -fno-semantic-interposition)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
  list(APPEND c_options -Wno-enum-float-conversion) # an unnamed enum is how C names an int
endif()
set(cuda_options
  --fmad=$<IF:$<BOOL:$<TARGET_PROPERTY:TENON_FUSES>>,true,false> -Xcompiler=-Wall,-Wextra)
if(TENON_WERROR)
  list(APPEND c_options -Werror)
  list(APPEND cuda_options --Werror=all-warnings)
endif()
if(TENON_SANITIZE)
  list(APPEND c_options -fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

add_library(tenon_conventions INTERFACE)
target_include_directories(tenon_conventions INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tenon_conventions INTERFACE
  _GNU_SOURCE TENON_VERSION="${PROJECT_VERSION}")
list(LENGTH TENON_ISAS isa_count)
target_compile_definitions(tenon_conventions INTERFACE TENON_ISA_COUNT=${isa_count})
target_compile_options(tenon_conventions INTERFACE
  "$<$<COMPILE_LANGUAGE:C>:${c_options}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

# Makes the object library `name` from kernel sources that compute in `value_type`.
function(tenon_add_kernels name value_type)
  add_library(${name} OBJECT ${ARGN})
  string(TOUPPER ${value_type} macro)
  target_compile_definitions(${name} PRIVATE VALUE_${macro})
  target_link_libraries(${name} PRIVATE tenon_conventions)
endfunction()

# Adds kernel sources to the library, as built for one instruction set and value type.
function(tenon_add_host_kernels backend isa value_type)
  set(kernels tenon_${backend}_${isa}_${value_type})
  tenon_add_kernels(${kernels} ${value_type} ${ARGN})
  target_compile_definitions(${kernels} PRIVATE ISA_NAME=${isa})
  # -fopenmp-simd honours `#pragma omp simd` and links no OpenMP runtime. With it, Clang lets a
  # vector's lanes share the loop body's local arrays, and gives wrong results.
  target_compile_options(${kernels} PRIVATE
    ${TENON_${isa}_OPTIONS} $<$<C_COMPILER_ID:GNU>:-fopenmp-simd>)
  if(NOT CMAKE_C_COMPILER_LAUNCHER) # ccache does not cache what uses a precompiled header
    target_precompile_headers(${kernels} PRIVATE ${TENON_${isa}_SLOW_HEADERS})
  endif()
  target_link_libraries(${kernels} PRIVATE Tenon::sleef)
  set_property(GLOBAL APPEND PROPERTY TENON_KERNELS $<TARGET_OBJECTS:${kernels}>)
endfunction()

# Sanitized builds are unoptimised, which compiles many times faster. These sources are exceptions:
# the tests spend most of their time in them.
function(tenon_optimise_when_sanitized)
  if(TENON_SANITIZE)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

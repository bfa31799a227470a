find_library(SUBUNIT_LIBRARY subunit) # Debian's static Check needs it
if(SUBUNIT_LIBRARY)
  target_link_libraries(Tenon::check INTERFACE ${SUBUNIT_LIBRARY})
endif()

set(host_suites
  attention audit bench call command demo dtype embedding explain files limits machines op_table tensor)
set(backend_suites
  activations
  resample
  cast scaled_gemm
  batch_norm conv copy engine gemm gemm_plans imitation index math memory plans pointwise pool
  portable recorded reduce rowwise scatter shortcuts sort training transcendental transformer)

set(sources allocation conv_plans exact gpu_draw invariant properties recurrent registry streams
  invariant_gradients tiled_attention wgmma ${host_suites} ${backend_suites})
list(TRANSFORM sources REPLACE "(.+)" "test_\\1.c")

# The tests link a copy of the static library whose allocations can be made to fail.
# See allocation_faults.c.
set(faulty_library ${CMAKE_CURRENT_BINARY_DIR}/libtenon_faulty.a)
set(renamings calloc dlsym free malloc posix_memalign realloc strdup)
list(TRANSFORM renamings REPLACE "(.+)" "--redefine-sym=\\1=faulty_\\1")
add_custom_command(OUTPUT ${faulty_library}
  COMMAND ${CMAKE_OBJCOPY} ${renamings} $<TARGET_FILE:tenon_static> ${faulty_library}
  DEPENDS tenon_static VERBATIM)

add_executable(tenon_tests ${sources} ${faulty_library}
  allocation_faults.c checksum.c draw.c error_scale.c harness.c main.c planning.c sample_call.c
  scratch_files.c shell.c)
target_include_directories(tenon_tests PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tenon_tests PRIVATE
  _GNU_SOURCE RECORDED_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/recorded"
  SAMPLES_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/samples")
target_link_libraries(tenon_tests PRIVATE
  ${faulty_library} $<TARGET_PROPERTY:tenon_static,INTERFACE_LINK_LIBRARIES>
  Tenon::check Tenon::jansson Tenon::mpfr Tenon::gmp Threads::Threads m)
set_property(SOURCE test_call.c test_command.c APPEND PROPERTY
  COMPILE_DEFINITIONS BASELINE_ISA="${TENON_BASELINE_ISA}")
add_dependencies(tenon_tests tenon_command)
if(TARGET tenon_cuda)
  add_dependencies(tenon_tests tenon_cuda)
endif()

add_executable(tenon_digests digests.c checksum.c)
target_link_libraries(tenon_digests PRIVATE tenon tenon_conventions m)

# A shell cannot start another architecture's program, so a cross build gets wrappers that can.
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  foreach(program tenon tenon_digests)
    file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/run-${program}
      CONTENT "#!/bin/sh\nexec '${emulator}' '${PROJECT_BINARY_DIR}/${program}' \"$@\"\n"
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE)
  endforeach()
  set(environment TENON_COMMAND=${PROJECT_BINARY_DIR}/run-tenon TENON_EMULATED=1 CC=${CMAKE_C_COMPILER})
else()
  set(environment TENON_COMMAND=$<TARGET_FILE:tenon_command>)
endif()

function(add_suite suite backend)
  add_test(NAME ${suite}.${backend} COMMAND tenon_tests ${suite} ${backend})
  set_tests_properties(${suite}.${backend} PROPERTIES
    SKIP_RETURN_CODE 77 LABELS ${backend} ENVIRONMENT "${environment}")
endfunction()

foreach(suite ${host_suites})
  add_suite(${suite} cpu)
endforeach()
foreach(suite ${backend_suites})
  foreach(backend ${TENON_ISAS} cuda)
    add_suite(${suite} ${backend})
  endforeach()
endforeach()
# The other suites ask for results that are rounded once, which PyTorch's are not.
foreach(suite activations conv conv_plans index math pointwise)
  add_suite(${suite} sim)
endforeach()
foreach(backend ${TENON_ISAS} cuda wmma cudnn torch portable cuda_portable cuda_invariant sim exact)
  add_suite(properties ${backend})
endforeach()
foreach(backend cpu cuda cudnn torch portable cuda_portable sim exact)
  add_suite(allocation ${backend})
endforeach()
add_suite(invariant invariant)
add_suite(invariant cuda_invariant)
add_suite(invariant_gradients invariant)
add_suite(invariant_gradients cuda_invariant)
add_suite(streams cuda)
foreach(backend avx2 avx512 neon)
  add_suite(gpu_draw ${backend})
endforeach()
foreach(backend cpu cuda portable exact)
  add_suite(recurrent ${backend})
endforeach()
foreach(backend ${TENON_ISAS} cuda)
  add_suite(registry ${backend})
endforeach()
foreach(backend torch portable cuda_portable sim exact)
  add_suite(cast ${backend})
  add_suite(scaled_gemm ${backend})
endforeach()
add_suite(pool sim)
add_suite(pool exact)
add_suite(portable sim)
foreach(backend sim portable exact)
  add_suite(transcendental ${backend})
  add_suite(transformer ${backend})
endforeach()
foreach(backend ${TENON_ISAS} cuda)
  add_suite(tiled_attention ${backend})
endforeach()
add_suite(demo cudnn)
add_suite(recorded cpu)
add_suite(gemm wmma)
add_suite(wgmma cuda_invariant)
add_suite(batch_norm cudnn)
add_suite(conv cudnn)
foreach(suite exact batch_norm conv copy engine gemm index math pointwise reduce rowwise)
  add_suite(${suite} exact)
endforeach()
add_suite(activations exact)

add_subdirectory(distributed)
add_subdirectory(fuzz)

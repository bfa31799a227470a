if(NOT TARGET tenon_distributed)
  return()
endif()

add_executable(tenon_distributed_tests test_distributed.c ../harness.c ../scratch_files.c)
target_include_directories(tenon_distributed_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tenon_distributed_tests PRIVATE _GNU_SOURCE)
target_link_libraries(tenon_distributed_tests PRIVATE
  tenon_distributed Tenon::check Threads::Threads m)

# Open MPI's consent to run in a container, with more ranks than cores.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl_vader_single_copy_mechanism=none)

function(add_ranks ranks device)
  add_test(NAME distributed${ranks}.${device} COMMAND ${MPIEXEC_EXECUTABLE}
    ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:tenon_distributed_tests> ${device})
  set_tests_properties(distributed${ranks}.${device} PROPERTIES
    ENVIRONMENT "${environment}" LABELS ${device} SKIP_RETURN_CODE 77 TIMEOUT 120
    PROCESSORS ${ranks})
endfunction()

foreach(ranks 1 2 3 4)
  add_ranks(${ranks} cpu)
endforeach()
add_ranks(1 cuda) # NCCL allows one rank for each GPU

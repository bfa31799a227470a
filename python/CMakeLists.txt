# The compiled part of the Python package. What this installs is the layout of a wheel.

set(extension_sources
  extension/bench.c
  extension/binding.c
  extension/compare.c
  extension/context.c
  extension/dlpack.c
  extension/draws.c
  extension/explain.c
  extension/files.c
  extension/harness.c
  extension/judge.c
  extension/machines.c
  extension/module.c
  extension/op.c
  extension/peer.c
  extension/pytorch.c
  extension/quick_route.c
  extension/recipe.c
  extension/remedies.c
  extension/signature.c
  extension/tensor.c)
add_library(tenon_python MODULE ${extension_sources})
# On the stable ABI, one build serves every Python from 3.10 on.
target_compile_definitions(tenon_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(tenon_python PRIVATE
  tenon tenon_bench tenon_harness tenon_explain tenon_conventions Python::Module m)
# Python's callbacks have fixed parameters, and its slots hold functions as data pointers.
set_source_files_properties(${extension_sources} PROPERTIES
  COMPILE_OPTIONS "-Wno-pedantic;-Wno-unused-parameter")
set_target_properties(tenon_python PROPERTIES
  PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so INSTALL_RPATH $ORIGIN/lib)

set(stub ${CMAKE_CURRENT_BINARY_DIR}/ops.pyi)
add_custom_command(OUTPUT ${stub}
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_stub.py
    $<TARGET_FILE:tenon_python> ${stub}
  DEPENDS tenon_python write_stub.py)
add_custom_target(tenon_python_stub ALL DEPENDS ${stub})

install(TARGETS tenon_python DESTINATION tenon)
install(FILES ${stub} NOTICE DESTINATION tenon)
install(TARGETS tenon_command DESTINATION tenon/bin)

# A wheel holds no links, so each library goes in under the name that it is loaded by. DT_RPATH,
# unlike DT_RUNPATH, also serves the libraries' own dependencies.
target_link_options(tenon PRIVATE LINKER:--disable-new-dtags)
set_target_properties(tenon PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(tenon_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_property(TARGET tenon PROPERTY VERSION)
install(TARGETS tenon LIBRARY DESTINATION tenon/lib NAMELINK_SKIP)
install(FILES ${PROJECT_SOURCE_DIR}/machines/h100.tenon DESTINATION tenon/lib/tenon-machines)
foreach(library jansson sleef mpfr gmp)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${TENON_${library}_LIBRARY} OUTPUT_VARIABLE headers)
  if(headers MATCHES "SONAME +([^\n]+)")
    file(REAL_PATH ${TENON_${library}_LIBRARY} file)
    install(FILES ${file} DESTINATION tenon/lib RENAME ${CMAKE_MATCH_1})
  endif()
endforeach()

# PyTorch's bits need PyTorch's cuBLAS and cuDNN, which lie beside this package.
if(TARGET tenon_cuda)
  get_target_property(cudnn_directory tenon_cuda INSTALL_RPATH)
  set(wheels $ORIGIN/../../nvidia)
  set(directories ${wheels}/cu13/lib ${wheels}/cublas/lib ${wheels}/cudnn/lib)
  if(cudnn_directory)
    list(APPEND directories ${cudnn_directory})
  endif()
  set_target_properties(tenon_cuda PROPERTIES INSTALL_RPATH "${directories}")
  add_dependencies(tenon_python tenon_cuda)
  install(TARGETS tenon_cuda DESTINATION tenon/lib)
endif()

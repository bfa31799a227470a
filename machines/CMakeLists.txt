# The shared library reads the H100's file from a folder beside itself. The static one holds a copy.
set(h100 ${CMAKE_CURRENT_SOURCE_DIR}/h100.tenon)
set(copy ${PROJECT_BINARY_DIR}/tenon-machines/h100.tenon)
add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy ${h100} ${copy}
  DEPENDS ${h100} VERBATIM)
add_custom_target(tenon_machines DEPENDS ${copy})

add_library(tenon_embedded OBJECT embedded.c)
target_link_libraries(tenon_embedded PRIVATE tenon_conventions)
set_source_files_properties(embedded.c PROPERTIES
  COMPILE_DEFINITIONS H100_FILE="${h100}" OBJECT_DEPENDS ${h100} COMPILE_OPTIONS -fno-lto)

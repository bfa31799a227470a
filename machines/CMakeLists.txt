# The static library holds a copy of the H100's machine file.
set(h100 ${CMAKE_CURRENT_SOURCE_DIR}/h100.tenon)
add_library(tenon_embedded OBJECT embedded.c)
target_link_libraries(tenon_embedded PRIVATE tenon_conventions)
set_source_files_properties(embedded.c PROPERTIES
  COMPILE_DEFINITIONS H100_FILE="${h100}" OBJECT_DEPENDS ${h100} COMPILE_OPTIONS -fno-lto)

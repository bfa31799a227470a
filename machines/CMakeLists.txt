# The static library holds a copy of the H100's machine file.
set(h100 ${CMAKE_CURRENT_SOURCE_DIR}/h100.tenon)
add_library(tenon_embedded OBJECT embedded.c)
target_link_libraries(tenon_embedded PRIVATE tenon_conventions)

# A compiler cache does not see what the assembler includes, so the command names the contents.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${h100})
file(SHA256 ${h100} digest)
target_compile_definitions(tenon_embedded PRIVATE H100_FILE="${h100}" H100_DIGEST=${digest})
target_compile_options(tenon_embedded PRIVATE -fno-lto)

# Each file of functions/ is compiled once for its definitions, and once more for each
# backend and value type. The sources that do so are written here, from functions/table.h.

set(table ${PROJECT_SOURCE_DIR}/functions/table.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} TENON_FUNCTION_ROWS REGEX "^(OP\\(|FUNCTION\\(|#ifndef VALUE_INT64)")

# A file that has no row would silently be left out of the library.
file(GLOB function_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/functions/*.h)
foreach(path IN LISTS function_files)
  get_filename_component(file ${path} NAME_WE)
  if(NOT file MATCHES "^(function|names|table|traits)$" AND NOT TENON_FUNCTION_ROWS MATCHES " ${file},")
    message(FATAL_ERROR "functions/${file}.h has no row in functions/table.h")
  endif()
endforeach()

# Sets `result` to sources for the files that have functions in `value_type`. Each builds its files'
# `part`, and then includes the header `kernels`, if one is given.
function(tenon_function_sources result part value_type extension kernels)
  set(files)
  foreach(row IN LISTS TENON_FUNCTION_ROWS)
    if(row MATCHES "^[A-Z]+\\( *([a-z0-9_]+), *([a-z0-9_]+), *(.*)\\)$")
      list(APPEND files ${CMAKE_MATCH_2})
      string(APPEND ${CMAKE_MATCH_2}_rows " ROW(${CMAKE_MATCH_1}, ${CMAKE_MATCH_3})")
    elseif(NOT row MATCHES "^#")
      message(FATAL_ERROR "functions/table.h: cannot read the row '${row}'")
    elseif(value_type STREQUAL int64)
      break()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES files)

  # Compilers spend more on the headers than on a file's kernels, so several files share a source.
  set(share 6)
  set(sources)
  while(files)
    list(SUBLIST files 0 ${share} group)
    list(REMOVE_ITEM files ${group})
    set(text "#define FUNCTION_PART ${part}\n")
    set(rows)
    foreach(file IN LISTS group)
      string(APPEND text "#include \"functions/${file}.h\"\n")
      string(APPEND rows "${${file}_rows}")
    endforeach()
    if(kernels)
      string(APPEND text "#define FUNCTION_ROWS(ROW)${rows}\n#include \"${kernels}\"\n")
    endif()
    list(GET group 0 first)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/functions_${value_type}/${first}.${extension})
    file(CONFIGURE OUTPUT ${source} CONTENT "${text}")
    list(APPEND sources ${source})
  endwhile()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

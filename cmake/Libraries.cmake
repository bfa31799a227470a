# The shared and the static library, from the same objects.

get_property(objects GLOBAL PROPERTY TENON_OBJECTS)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(tenon SHARED ${objects})
target_link_libraries(tenon PRIVATE Tenon::jansson Tenon::sleef Tenon::mpfr ${system_libraries})
# The pool's threads run this code until the process ends, so it must never be unloaded.
target_link_options(tenon PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)

# Joining the objects first lets their internal names be hidden, so that they clash with no user's.
set(joined ${PROJECT_BINARY_DIR}/tenon_joined.o)
add_custom_command(OUTPUT ${joined}
  COMMAND ${CMAKE_LINKER} -r -o ${joined} ${objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined}
  DEPENDS tenon ${objects}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(tenon_static STATIC ${joined})
target_link_libraries(tenon_static INTERFACE
  ${TENON_jansson_LIBRARY} ${TENON_sleef_LIBRARY} ${TENON_mpfr_LIBRARY} ${TENON_gmp_LIBRARY}
  ${system_libraries})
set_target_properties(tenon_static PROPERTIES OUTPUT_NAME tenon LINKER_LANGUAGE C)

foreach(library tenon tenon_static)
  add_library(Tenon::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

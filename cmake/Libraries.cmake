# The shared and the static library, from the same objects.

# A small call is mostly short functions in many files, so those on its path are optimised together.
# The result is an ordinary object, which asks nothing of a user's linker.
set(core $<TARGET_OBJECTS:tenon_core>)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT TENON_SANITIZE)
  get_target_property(call_path tenon_core SOURCES)
  list(FILTER call_path INCLUDE REGEX "(runtime|dispatch|ops/pointwise|functions|functions_float64)/[^/]+$")
  set_property(SOURCE ${call_path} APPEND PROPERTY COMPILE_OPTIONS -flto)
  # -O3 only makes these larger: they check arguments, read files, or wait for MPFR.
  get_target_property(cold tenon_core SOURCES)
  list(FILTER cold INCLUDE REGEX "/(ops/[^/]+|files|backends/exact)/[^/]+$")
  list(REMOVE_ITEM cold ${call_path})
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -O2)
  # These only describe a plan's steps to the kernels, and inlining makes them five times as large.
  get_target_property(steps tenon_core SOURCES)
  list(FILTER steps INCLUDE REGEX "/backends/replay/[^/]+$")
  list(FILTER steps EXCLUDE REGEX "/special_[^/]+$")
  set_property(SOURCE ${steps} APPEND PROPERTY COMPILE_OPTIONS -Os)
  set(whole_core ${PROJECT_BINARY_DIR}/tenon_core.o)
  add_custom_command(OUTPUT ${whole_core}
    COMMAND ${CMAKE_C_COMPILER} ${c_options} -flto=auto -flinker-output=nolto-rel -r -nostdlib
      -o ${whole_core} ${core}
    DEPENDS tenon_core ${core}
    COMMAND_EXPAND_LISTS VERBATIM)
  set(core ${whole_core})
endif()

get_property(kernels GLOBAL PROPERTY TENON_KERNELS)
set(objects ${core} ${kernels})
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(tenon SHARED ${objects})
target_link_libraries(tenon PRIVATE Tenon::jansson Tenon::sleef Tenon::mpfr ${system_libraries})
# The pool's threads run this code until the process ends, so it must never be unloaded.
target_link_options(tenon PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
# It reads the H100's machine file from a folder beside itself, wherever a parent project puts it.
set(h100 ${PROJECT_SOURCE_DIR}/machines/h100.tenon)
set_property(TARGET tenon APPEND PROPERTY LINK_DEPENDS ${h100})
add_custom_command(TARGET tenon POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E copy ${h100} $<TARGET_FILE_DIR:tenon>/tenon-machines/h100.tenon
  VERBATIM)

# Joining the objects first lets their internal names be hidden, so that they clash with no user's.
# CMake lists precompiled headers among the objects.
set(joined ${PROJECT_BINARY_DIR}/tenon_joined.o)
add_custom_command(OUTPUT ${joined}
  COMMAND ${CMAKE_LINKER} -r -o ${joined} "$<FILTER:${objects},EXCLUDE,/cmake_pch>"
    $<TARGET_OBJECTS:tenon_embedded>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined}
  DEPENDS tenon tenon_embedded ${objects} $<TARGET_OBJECTS:tenon_embedded>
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

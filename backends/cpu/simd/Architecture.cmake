# Chooses the folder of the processor's architecture. Its Isas.cmake gives TENON_ISAS a default, and
# sets TENON_<isa>_OPTIONS to the compiler's options for each instruction set.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "Tenon runs on x86-64 Linux only")
endif()
set(TENON_ARCHITECTURE_DIR ${CMAKE_CURRENT_LIST_DIR}/x86)
include(${TENON_ARCHITECTURE_DIR}/Isas.cmake)

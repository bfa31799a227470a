# Chooses the folder of the processor's architecture. Its Isas.cmake sets TENON_ISAS, and for each
# instruction set TENON_<isa>_OPTIONS for the compiler and TENON_<isa>_SLOW_HEADERS to precompile.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "Tenon builds on Linux only. See docs/arm.md for macOS.")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(TENON_ARCHITECTURE_DIR ${CMAKE_CURRENT_LIST_DIR}/x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(TENON_ARCHITECTURE_DIR ${CMAKE_CURRENT_LIST_DIR}/aarch64)
else()
  message(FATAL_ERROR "Tenon runs on x86-64 and aarch64, and not on ${CMAKE_SYSTEM_PROCESSOR}")
endif()
include(${TENON_ARCHITECTURE_DIR}/Isas.cmake)
list(GET TENON_ISAS 0 TENON_BASELINE_ISA)

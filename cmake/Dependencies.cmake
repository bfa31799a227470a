# The libraries that Tenon needs, from the system or from CMAKE_PREFIX_PATH.

# Makes the imported target Tenon::name, or adds its Debian package to `missing_packages`.
# Further arguments are other names of the library, which it prefers.
function(tenon_find_library name package)
  find_path(TENON_${name}_INCLUDE_DIR ${name}.h)
  find_library(TENON_${name}_LIBRARY NAMES ${ARGN} ${name})
  if(NOT TENON_${name}_INCLUDE_DIR OR NOT TENON_${name}_LIBRARY)
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    return()
  endif()
  add_library(Tenon::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(Tenon::${name} PROPERTIES
    IMPORTED_LOCATION ${TENON_${name}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${TENON_${name}_INCLUDE_DIR})
endfunction()

# Sets NAME_INCLUDE_DIR and NAME_DIRECTORY for a library that is loaded at run time. It often comes
# as a Python wheel, which has the versioned library's name and no other.
function(tenon_find_nvidia_library name header library)
  string(TOLOWER ${name} package)
  execute_process(
    COMMAND python3 -c "import nvidia.${package} as wheel; print(*wheel.__path__, sep=';', end='')"
    OUTPUT_VARIABLE wheel ERROR_QUIET)
  set(hints ${${name}_ROOT} ${CUDAToolkit_BIN_DIR}/.. ${wheel})
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${hints} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY ${library} HINTS ${hints} PATH_SUFFIXES lib lib64)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    get_filename_component(directory ${${name}_LIBRARY} DIRECTORY)
    set(${name}_DIRECTORY ${directory} PARENT_SCOPE)
  endif()
endfunction()

set(missing_packages)
find_package(Threads REQUIRED)
tenon_find_library(jansson libjansson-dev)
tenon_find_library(sleef libsleef-dev)
tenon_find_library(mpfr libmpfr-dev)
tenon_find_library(gmp libgmp-dev)
if(TENON_TESTS)
  tenon_find_library(check check check_pic)
endif()
if(TENON_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    list(APPEND missing_packages python3-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  # CMake does not wrap a line that is indented.
  message(FATAL_ERROR " Tenon lacks libraries. On Debian or Ubuntu: sudo apt-get install ${missing_packages}")
endif()

option(TENON_FUZZ "Link the libFuzzer targets (needs Clang and TENON_SANITIZE)" OFF)

# Every build of the tests compiles these, so that they are linted and keep up with the code.
set(fuzzers case command machine npy ptx safetensors)
foreach(name support ${fuzzers})
  add_library(fuzz_${name}_source OBJECT ${name}.c)
  target_link_libraries(fuzz_${name}_source PRIVATE tenon_conventions Tenon::jansson)
endforeach()
if(NOT TENON_FUZZ)
  return()
endif()

# The parsers and the ops' checks guide the fuzzer. The kernels only run.
set(guidance -fsanitize=fuzzer-no-link)
get_target_property(guiding tenon_core SOURCES)
list(FILTER guiding INCLUDE REGEX "^${PROJECT_SOURCE_DIR}/(dispatch|files|ops|runtime)/")
set_property(SOURCE ${guiding} TARGET_DIRECTORY tenon_core APPEND PROPERTY COMPILE_OPTIONS ${guidance})
target_compile_options(tenon_command PRIVATE ${guidance})
target_compile_options(tenon_bench PRIVATE ${guidance})

foreach(name ${fuzzers})
  add_executable(fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE
    fuzz_${name}_source fuzz_support_source tenon Tenon::jansson)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()

target_sources(fuzz_machine PRIVATE ../checksum.c)
target_include_directories(fuzz_machine PRIVATE ${PROJECT_SOURCE_DIR})

# These two are the command with another main.
foreach(name command ptx)
  target_sources(fuzz_${name} PRIVATE
    "$<FILTER:$<TARGET_OBJECTS:tenon_command>,EXCLUDE,/main[.]c[.]o$>")
  target_link_libraries(fuzz_${name} PRIVATE $<TARGET_PROPERTY:tenon_command,LINK_LIBRARIES>)
endforeach()
target_link_options(fuzz_command PRIVATE LINKER:--wrap=_Exit)

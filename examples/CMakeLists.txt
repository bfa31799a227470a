foreach(example first gpt2 overhead resnet18)
  add_executable(example_${example} ${example}.c)
  target_link_libraries(example_${example} PRIVATE tenon tenon_conventions m)
  set_target_properties(example_${example} PROPERTIES
    OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
target_sources(example_gpt2 PRIVATE model.c)
target_sources(example_overhead PRIVATE model.c)
target_sources(example_resnet18 PRIVATE model.c)

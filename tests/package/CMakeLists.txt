# An outside project. scripts/test-package builds it against Tenon in each way that users can.
cmake_minimum_required(VERSION 3.22)
project(Outside C)

if(TENON_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Tenon GIT_REPOSITORY ${TENON_GIT_URL} GIT_TAG ${TENON_GIT_TAG})
  FetchContent_MakeAvailable(Tenon)
else()
  find_package(Tenon 0.1 REQUIRED COMPONENTS distributed)
  add_executable(sharded ../../examples/sharded.c)
  target_link_libraries(sharded PRIVATE Tenon::distributed)
endif()

foreach(library tenon tenon_static)
  add_executable(with_${library} outside.c)
  target_link_libraries(with_${library} PRIVATE Tenon::${library})
endforeach()

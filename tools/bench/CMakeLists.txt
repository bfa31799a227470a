# The command `bench`, with what it needs of the others. Python links it too, and adds PyTorch.
add_library(tenon_bench STATIC
  accuracy.c
  bench.c
  data.c
  lists.c
  measure.c
  request.c
  workload.c
  ../options.c
  ../subject.c
  ../support.c)
target_link_libraries(tenon_bench PRIVATE tenon tenon_harness tenon_explain tenon_conventions m)

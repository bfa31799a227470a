add_executable(tenon_command
  bench/bench.c
  bench/ceilings.c
  bench/stopwatch.c
  bench/workloads.c
  diff.c
  info.c
  main.c
  options.c
  print.c
  run.c
  support.c)
target_link_libraries(tenon_command PRIVATE tenon tenon_conventions Threads::Threads m)
set_target_properties(tenon_command PROPERTIES OUTPUT_NAME tenon)

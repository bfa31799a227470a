target_sources(tenon_command PRIVATE
  bench.c
  ceilings.c
  stopwatch.c
  workloads.c)

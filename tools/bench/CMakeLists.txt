target_sources(tenon_command PRIVATE
  accuracy.c
  bench.c
  ceilings.c
  cells.c
  data.c
  measure.c
  page.c
  plot.c
  request.c
  row.c
  saved_run.c
  stopwatch.c
  table.c
  workload.c
  ${TENON_ARCHITECTURE_DIR}/peak.c)
target_link_libraries(tenon_command PRIVATE Tenon::jansson)

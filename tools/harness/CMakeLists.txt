add_library(tenon_harness STATIC
  baseline.c
  ceilings.c
  cells.c
  errors.c
  harness.c
  page.c
  plain_work.c
  plot.c
  race.c
  random_tensor.c
  row.c
  saved_run.c
  stopwatch.c
  summary.c
  table.c
  ${TENON_ARCHITECTURE_DIR}/peak.c)
target_link_libraries(tenon_harness PRIVATE
  tenon tenon_explain tenon_conventions Tenon::jansson Threads::Threads m)

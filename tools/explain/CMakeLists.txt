add_library(tenon_explain STATIC
  advice.c
  envelope.c
  explain.c
  fault.c
  gap.c
  gemm_orders.c
  html.c
  json.c
  measures.c
  noise.c
  outcome.c
  remedies.c
  search.c
  search_conv.c
  search_gemm.c
  setup.c
  spread.c
  study.c
  terms.c
  text.c
  ties.c
  tolerance.c
  walk.c
  ../arguments.c
  ../label.c)
target_link_libraries(tenon_explain PRIVATE tenon tenon_conventions Tenon::jansson m)

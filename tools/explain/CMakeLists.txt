add_library(tenon_explain STATIC
  advice.c
  explain.c
  fault.c
  gap.c
  html.c
  json.c
  outcome.c
  search.c
  search_product.c
  setup.c
  spread.c
  study.c
  text.c
  walk.c
  ../label.c)
target_link_libraries(tenon_explain PRIVATE tenon tenon_conventions Tenon::jansson m)

target_sources(tenon_core PRIVATE
  autocast.c
  cost.c
  dispatch.c
  fields.c
  invariant.c
  iterator.c
  labels.c
  launch.c
  library_call.c
  named_call.c
  op_table.c
  planner.c
  planning.c
  promotion.c
  registry.c
  sampler.c
  settings.c)

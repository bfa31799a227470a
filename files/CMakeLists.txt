target_sources(tenon_core PRIVATE
  bundle.c
  case.c
  input.c
  json.c
  load.c
  npy.c
  output.c
  safetensors.c
  shards.c)

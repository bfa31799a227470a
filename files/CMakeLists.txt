target_sources(tenon_core PRIVATE
  bundle.c
  case.c
  collections.c
  input.c
  json.c
  load.c
  machine_encoder.c
  machine_writer.c
  npy.c
  output.c
  safetensors.c
  shards.c)

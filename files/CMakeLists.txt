target_sources(tenon_core PRIVATE
  bundle.c
  case.c
  input.c
  json.c
  npy.c
  output.c
  safetensors.c)

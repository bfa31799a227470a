tenon_function_sources(definitions DEFINITIONS float64 c "")
target_sources(tenon_core PRIVATE traits.c ${definitions})

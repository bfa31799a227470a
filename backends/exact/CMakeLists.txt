target_sources(tenon_core PRIVATE
  interpolate.c
  backend.c batch_norm.c conv.c dots.c gemm.c moments.c pointwise.c pool.c real.c reduce.c
  rowwise.c scan.c scatter.c sequence.c sum.c work.c)
target_sources(tenon_core PRIVATE histogram.c nll.c scaled_gemm.c step.c)
target_link_libraries(tenon_core PRIVATE Tenon::mpfr Tenon::gmp)

target_sources(tenon_core PRIVATE backend.c)
target_link_libraries(tenon_core PRIVATE Tenon::mpfr Tenon::gmp)

# Every aarch64 processor has NEON, so there is one instruction set and nothing to choose.
set(TENON_ISAS neon)

# GCC's scheduling before register allocation moves loads up, until a micro-tile's sums spill.
set(TENON_neon_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-schedule-insns;--param=max-peel-branches=2>")

# Linux makes char unsigned on aarch64, and signed on x86.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fsigned-char>)

set(TENON_ARCHITECTURE_SOURCES ${CMAKE_CURRENT_LIST_DIR}/float80.c)

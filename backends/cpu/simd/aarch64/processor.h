/* simd/processor.h for aarch64, with the NEON of Armv8.0. */
#pragma once

#include <stdbool.h>

#define FOR_EACH_HOST_ISA(X) X(neon)
#define BASELINE_BUILD(kernel, type) kernel##_neon_##type

enum { VECTOR_BYTES = 16, SHORTEST_VECTOR = 8, VECTOR_REGISTERS = 32 };
#define VECTOR_SCALES 0

#ifdef VALUE_FLOAT80 /* which has no vectors */
#define VECTOR_FUSES 0
#define VECTOR_HAS_HALVES 0
#define VECTOR_MASKS_LOADS 0
#else
#define VECTOR_FUSES 1
#define VECTOR_HAS_HALVES 1
#define VECTOR_MASKS_LOADS 1
#endif

/* The streaming stores here are ordinary ones. */
static inline void fence_streaming_stores(void) {}

static inline bool hardware_prefetch_keeps_up(void) {
    return false;
}

static inline bool narrower_isa_widens_faster(void) {
    return false;
}

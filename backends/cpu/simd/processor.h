/* What kernels may know of the processor, whatever their value type.
 *
 * This folder is the only place that names an architecture's intrinsics, builtins and feature
 * macros, which scripts/lint checks. This file and vector.h say what an architecture must provide,
 * and the folders x86/ and aarch64/ provide it.
 *
 * The architecture's processor.h defines these for the instruction set that is being compiled:
 *
 *   VECTOR_BYTES         The size of a vector register.
 *   SHORTEST_VECTOR      The size of the shortest vector that has instructions of its own.
 *   VECTOR_REGISTERS     How many of them there are.
 *   VECTOR_FUSES         1 if vector_multiply_add rounds once, and 0 if it rounds twice.
 *   VECTOR_HAS_HALVES    1 if vectors convert to and from the 16-bit floats.
 *   VECTOR_MASKS_LOADS   1 if a load can leave out a vector's last lanes.
 *   VECTOR_SCALES        1 if there are vector_scale and vector_lookup16.
 *   NARROWER_ISA         An instruction set with shorter vectors, if one is ever the faster.
 *
 * It also defines FOR_EACH_HOST_ISA(X), which lists the instruction sets that kernels are built
 * for, in the order of HostIsa. BASELINE_BUILD(kernel, type) names a kernel's build for the
 * first of them. */
#pragma once

#include "runtime/base.h"

/* Orders the streaming stores before it with all the stores after it. */
static inline void fence_streaming_stores(void);

/* Whether the processor's own prefetcher keeps up with a loop that does little but read. */
static inline bool hardware_prefetch_keeps_up(void);

/* Whether NARROWER_ISA converts a long run of floats to doubles faster than this one does. */
static inline bool narrower_isa_widens_faster(void);

#ifdef __x86_64__
#include "backends/cpu/simd/x86/processor.h"
#elif defined(__aarch64__)
#include "backends/cpu/simd/aarch64/processor.h"
#else
#error "backends/cpu/simd has no folder for this architecture"
#endif

/* What the runtime needs from the processor's architecture, besides float_mode.h. Each
 * architecture's folder in backends/cpu/simd/ implements it. */
#pragma once

#include "runtime/host.h"
#include "runtime/text.h"

typedef struct HostIsaTraits {
    const char *name;     /* as in the `isa` setting and in TENON_ISAS */
    bool fuses;           /* it has a fused multiply-add */
    Isa default_imitated; /* what `isa=auto` imitates on a host whose best this is */
} HostIsaTraits;

/* Indexed by HostIsa. */
extern const HostIsaTraits host_isa_traits[];

/* Returns the best instruction set that the processor has, and lists the features that it found. */
HostIsa probe_isa(Text *features);

/* The processor's name. Only one thread may call this, and only once. */
const char *probe_model(void);

/* Tells the processor that the thread is waiting in a loop for another thread. */
void spin_pause(void);

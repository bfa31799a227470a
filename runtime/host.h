/* The machine that the process runs on. */
#pragma once

#include "runtime/driver.h"
#include "runtime/float_mode.h"

/* The values of the `isa` setting. Planners see only these, and never the host's. As kernels,
 * ISA_SCALAR is the host's baseline. As the PyTorch that is imitated, it is an x86 without AVX2,
 * and ISA_NEON is an Arm, for which no planner has rules: they plan as for AVX2. */
typedef enum Isa { ISA_AUTO, ISA_SCALAR, ISA_AVX2, ISA_AVX512, ISA_NEON } Isa;

/* One of the instruction sets that the CPU's kernels were built for. They are counted from the one
 * that every processor of the host's architecture has, and each includes the ones before it. */
typedef int HostIsa;
enum { HOST_ISA_BASELINE };

TN_BEGIN_DECLS

extern const Driver host_driver;

/* The `count` of a driver with one device. */
tn_status count_one(int *count);

/* Chooses the kernels for the `isa` setting. An instruction set that the host lacks is an error,
 * unless the call `imitates` PyTorch on a CPU, which may be a better one than the host's. */
tn_status host_choose_isa(HostIsa *isa, Isa setting, bool imitates);

/* The instruction set of the imitated PyTorch, which is never ISA_AUTO. */
Isa imitated_isa(Isa setting);

/* Whether the host's best kernels have a fused multiply-add. */
bool host_fuses(void);

int host_core_count(void);

TN_END_DECLS

/* The machine that the process runs on. */
#pragma once

#include "runtime/driver.h"

/* Each includes the ones before it. */
typedef enum Isa { ISA_AUTO, ISA_SCALAR, ISA_AVX2, ISA_AVX512 } Isa;

TN_BEGIN_DECLS

extern const Driver host_driver;

/* The `count` of a driver with one device. */
tn_status count_one(int *count);

Isa host_best_isa(void);
int host_core_count(void);

/* Kernels need round-to-nearest, subnormals and no traps, whatever the caller has set. */
unsigned float_mode_enter(void);
void float_mode_leave(unsigned saved);

TN_END_DECLS

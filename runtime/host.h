/* The machine that the process runs on. */
#pragma once

#include "runtime/driver.h"
#include "runtime/float_mode.h"

/* Each includes the ones before it. */
typedef enum Isa { ISA_AUTO, ISA_SCALAR, ISA_AVX2, ISA_AVX512 } Isa;

TN_BEGIN_DECLS

extern const Driver host_driver;

/* The `count` of a driver with one device. */
tn_status count_one(int *count);

Isa host_best_isa(void);
int host_core_count(void);

TN_END_DECLS

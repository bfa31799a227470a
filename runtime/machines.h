/* The GPUs that can be simulated. */
#pragma once

#include "runtime/driver.h"

/* A block of products joins the sum in one step: all are aligned to the largest exponent and
 * truncated, and so is their total. */
typedef struct TensorCore {
    int block; /* 0 where the GPU lacks the format */
    int fraction_bits;
    int lowest_exponent; /* that terms are ever aligned to */
} TensorCore;

typedef struct Machine {
    tn_device_info info;
    TensorCore sixteen_bits, tf32;
} Machine;

/* NULL past the last. */
const Machine *machine_at(int index);

extern const Driver sim_driver, exact_driver;

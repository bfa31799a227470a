/* The GPUs that can be simulated: those that are built in, and those of machine files. */
#pragma once

#include "runtime/driver.h"
#include "runtime/dtype.h"

/* How a tensor core adds. It takes a block of products and the running sum in one step, aligns them
 * to the largest exponent, truncates each to `fraction_bits`, and truncates their total. */
typedef struct TensorCore {
    int block; /* 0 if the GPU lacks the format, or it is not modelled */
    int fraction_bits;
    int lowest_exponent; /* the least exponent that terms are aligned to */
} TensorCore;

typedef struct Machine {
    tn_device_info info;
    TensorCore tensor_cores[DTYPE_END]; /* indexed by the format of the inputs */
    const struct tn_machine *file;      /* NULL for a built-in GPU */
} Machine;

/* NULL if no simulated GPU has this index. */
const Machine *machine_at(int index);

/* Reads the file, unless it is already a device, and gives that device's index. */
tn_status machine_of_file(int *index, const char *path);

extern const Driver sim_driver, exact_driver;

/* Random data to time calls on. */
#pragma once

#include "tools/label.h"

/* None is constant: that would flatter a GPU, which then draws less power. */
typedef enum Fill {
    NORMAL,
    POSITIVE,
    NEAR_ONE, /* so that a long product stays in range */
    SMALL,    /* so that a recurrence is not chaotic */
    PROBABILITIES,
    BELOW, /* whole numbers from 0 to below a bound */
} Fill;

typedef struct Draw {
    Fill fill;
    int64_t bound, seed;
} Draw;

/* The same values on every device. The caller releases `*tensor`, also after a failure. */
tn_status random_tensor(tn_tensor **tensor, tn_ints shape, tn_dtype dtype, tn_device device,
                        Draw draw);

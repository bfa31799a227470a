/* The dot product of every row with every column: what matrix products and convolutions are. */
#pragma once

#include "backends/exact/sum.h"
#include "dispatch/kernel.h"

typedef Factor ReadFactor(const void *problem, int64_t batch, int64_t line, int64_t step);
typedef void WriteDot(const void *problem, int64_t batch, int64_t row, int64_t column, Real dot);

typedef struct Dots {
    const void *problem;
    int64_t batch, rows, columns, length; /* none is 0 */
    ReadFactor *read_row, *read_column;
    WriteDot *write;
} Dots;

tn_status run_dots(Launch *launch, const char *kernel, Dots dots);

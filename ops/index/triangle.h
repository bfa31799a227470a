#pragma once

#include "dispatch/op.h"

/* A temporary bool [rows, columns] that holds on and below the given diagonal. */
tn_status lower_triangle(Call *call, tn_tensor **mask, int64_t rows, int64_t columns,
                         int64_t diagonal);

/* What the ops that multiply matrices share. */
#pragma once

#include "dispatch/op.h"

/* beta * addend + alpha * (a @ b), with operands of any rank and strides. */
typedef struct Matmul {
    View a, b;
    const tn_tensor *addend; /* or NULL */
    double alpha, beta;
    bool is_mma;
    bool is_int8;
} Matmul;

/* Broadcasts the operands as torch.matmul does, and launches a GEMM. */
tn_status run_matmul(Call *call, Matmul matmul);

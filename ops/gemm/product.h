#pragma once

#include "dispatch/op.h"

/* A product on its way from arguments to a problem. */
typedef struct Product {
    View a, b;
    const tn_tensor *addend; /* or NULL */
    double alpha, beta;
    bool is_mma;
    bool is_int8;
} Product;

/* Broadcasts as matmul does. */
tn_status run_product(Call *call, Product product);

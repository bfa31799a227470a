/* Means, variances and the norms built on them. Each formula is multiplied through by the count, so
 * that all cancellation is exact and the division comes last. */
#pragma once

#include "backends/exact/sum.h"

typedef struct PowerSums {
    int64_t count;
    Sum values, squares;
} PowerSums;

typedef struct Moments {
    Real count;
    Real total;  /* count * mean */
    Real spread; /* count^2 * variance */
} Moments;

void power_sums_start(PowerSums *sums);
void power_sums_add(PowerSums *sums, double x);

Moments moments_about_mean(const PowerSums *sums);
/* As if the mean were 0. */
Moments moments_about_zero(const PowerSums *sums);

/* count * sqrt(variance + eps) */
typedef struct Deviation {
    Real value;
    Real square; /* exact */
} Deviation;

Deviation deviation_of(Moments moments, double eps);

/* (x - mean) / sqrt(variance + eps) * weight + bias. The bias that changes nothing is -0. */
Real normalised(Moments moments, Deviation deviation, double x, double weight, double bias);

/* What the backward pass knows of a row or channel, whose normalised values have gradients g. */
typedef struct Gradients {
    Real count, mean, rstd;
    Real total; /* the sum of g */
    Real dot;   /* the sum of g * (x - mean) */
} Gradients;

/* The gradient of x, times `weight`. */
Real gradient_before_norm(const Gradients *gradients, double x, Real g, double weight);

/* The CPU kernels are compiled once per instruction set and value type. Each build gets its own
 * names for the functions that its files share. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/value.h"

#define VARIANT(name) JOIN(JOIN(name, ISA_NAME), VALUE_NAME)

/* The same function in another instruction set's build. Pasting keeps `name` from expanding. */
#define VARIANT_FOR(isa, name) JOIN(CONCATENATE(name##_, isa), VALUE_NAME)
#define CONCATENATE(a, b) CONCATENATE_TOKENS(a, b)
#define CONCATENATE_TOKENS(a, b) a##b

#define cpu_copy VARIANT(cpu_copy)
#define cpu_pointwise VARIANT(cpu_pointwise)
#define cpu_reduce VARIANT(cpu_reduce)
#define cpu_batch_norm VARIANT(cpu_batch_norm)
#define cpu_batch_norm_backward VARIANT(cpu_batch_norm_backward)
#define cpu_gemm_thin VARIANT(cpu_gemm_thin)
#define cpu_gemm_packed VARIANT(cpu_gemm_packed)
#define gemm_is_thin VARIANT(gemm_is_thin)
#define cpu_rowwise VARIANT(cpu_rowwise)
#define cpu_affine_gradients VARIANT(cpu_affine_gradients)
#define cpu_interpolate VARIANT(cpu_interpolate)
#define cpu_nll VARIANT(cpu_nll)
#define cpu_step VARIANT(cpu_step)
#define cpu_scan VARIANT(cpu_scan)
#define cpu_histogram VARIANT(cpu_histogram)
#define cpu_linspace VARIANT(cpu_linspace)
#define cpu_conv VARIANT(cpu_conv)
#define cpu_pool VARIANT(cpu_pool)
#define cpu_gather VARIANT(cpu_gather)
#define cpu_sequence VARIANT(cpu_sequence)

Kernel cpu_affine_gradients, cpu_interpolate;
Kernel cpu_copy, cpu_pointwise, cpu_reduce, cpu_batch_norm, cpu_batch_norm_backward, cpu_gemm_thin,
    cpu_gemm_packed, cpu_rowwise, cpu_scan, cpu_conv, cpu_pool, cpu_gather, cpu_sequence;
Kernel cpu_histogram, cpu_linspace;
Kernel cpu_nll, cpu_step;
KernelPredicate gemm_is_thin;

/* For a loop that is written once and specialised by its constant arguments. */
#define SPECIALISED FORMULA

/* The elements in a task: fewer are not worth another thread's attention. */
enum { GRAIN = 1 << 15 };

/* A plan states the choices that a kernel makes in its arithmetic. Its fields are independent: any
 * mixture of two plans for one problem can be carried out. A family reads only some of them. */
#pragma once

#include "runtime/machines.h"
#include "runtime/order.h"

#include <tenon/plan.h>

/* Which of the algebraically equal ways of computing a result. The procedures in backends/replay
 * say what each means for their family, and take one that means nothing there as its side's first.
 */
typedef enum Recipe {
    RECIPE_CPU,
    RECIPE_CPU_COLUMNS, /* channels last, or a softmax across rows */
    RECIPE_CPU_STRIDED,
    RECIPE_CPU_TWO_PASS,
    RECIPE_PORTABLE, /* which has procedures of its own */
    RECIPE_GPU,
    RECIPE_GPU_COLUMNS,
    RECIPE_GPU_STRIDED,
    RECIPE_GPU_PACKED,
    RECIPE_CUDNN,
    RECIPE_CUDNN_LARGE,
    RECIPE_CUDNN_COLUMNS,
} Recipe;

static inline bool is_gpu_recipe(int recipe) {
    return recipe >= RECIPE_GPU;
}

/* The elements that a CPU leaves to scalar code: in each row, and each thread's piece, those after
 * the last whole group. */
typedef struct Tails {
    int64_t group; /* 0 where there are none */
    int64_t row, piece;
} Tails;

typedef enum Fusion { FUSES_NOTHING, FUSES_SUMS, FUSES_RESULTS, FUSES_ALL } Fusion; /* a mask */
typedef enum MathLibrary {
    MATH_SLEEF,
    MATH_LIBM,
    MATH_ROUNDED,
    MATH_CUDA,
    MATH_PORTABLE
} MathLibrary;
typedef enum Cast { CAST_SATURATING, CAST_X86, CAST_CUDA } Cast;
typedef enum Tf32 { TF32_OFF, TF32_NEAREST, TF32_TRUNCATED } Tf32;

/* A product with the most slices, in multiples of a chain, has chains throughout, however deep. */
enum { CHAIN = 256, MOST_SLICES = 1 << 20 };

/* All but the structs are ints, so that one table can address them. */
typedef struct Plan {
    int accumulator; /* tn_dtype */
    Order order;
    Order mean_order; /* of the first pass, where there are two */
    int fma;          /* Fusion */
    int formula;      /* Recipe */
    Tails tails;
    int math_function; /* MathLibrary */
    int reciprocal;
    int cast; /* Cast */

    /* Products. A block of 0 means a chain of multiply-adds. */
    int tf32; /* Tf32 */
    TensorCore tensor_core;
    int slices, slice_multiple, dealt, short_tile;
    int rounded_partial_sums, rounded_before_bias;
} Plan;

/* In the order of the table in plan_handle.c. */
typedef enum PlanField {
    FIELD_ACCUMULATOR,
    FIELD_ORDER,
    FIELD_FMA,
    FIELD_FORMULA,
    FIELD_MATH_FUNCTION,
    FIELD_RECIPROCAL,
    FIELD_CAST,
    FIELD_TF32,
    FIELD_TENSOR_CORE,
    FIELD_TENSOR_CORE_BITS,
    FIELD_SLICES,
    FIELD_SLICE_MULTIPLE,
    FIELD_DEALT,
    FIELD_SHORT_TILE,
    FIELD_PARTIAL_SUMS,
    FIELD_BIAS,
    FIELD_COUNT,
} PlanField;

typedef unsigned FieldSet; /* a bit for each */

/* One of the two steps of a replay: an output element from the same position of each input. */
#pragma once

#include "backends/replay/elements.h"
#include "runtime/plan.h"

/* Each row is a function's name and number of inputs. map_steps.h has their formulas. */
// clang-format off
#define MAP_FUNCTIONS(ROW)      \
    ROW(COPY, 1)                \
    ROW(ADD, 2)                 \
    ROW(SUBTRACT, 2)            \
    ROW(MULTIPLY, 2)            \
    ROW(DIVIDE, 2)              \
    ROW(MULTIPLY_ADD, 3)        \
    ROW(ADD_SCALED_PRODUCT, 4)  \
    ROW(CLAMP, 3)               \
    ROW(REPLACE_OUTLIERS, 5)    \
    ROW(MAGNITUDE, 1)           \
    ROW(SELECT, 3)              \
    ROW(MAXIMUM, 2)             \
    ROW(MINIMUM, 2)             \
    ROW(SQRT, 1)                \
    ROW(RSQRT, 1)               \
    ROW(EXP_OF_DIFFERENCE, 2)   \
    ROW(LOG, 1)                 \
    ROW(TANH, 1)                \
    ROW(ERF, 1)                 \
    ROW(POW, 2)                 \
    ROW(SIGMOID, 1)             \
    ROW(SILU, 1)                \
    ROW(GELU, 1)                \
    ROW(GELU_TANH, 1)           \
    ROW(SUBTRACT_TWICE, 3)      \
    ROW(MULTIPLY_ADD_TWICE, 5)  \
    ROW(NORMALISE, 5)           \
    ROW(PROJECT_THEN_CENTRE, 6) \
    ROW(CENTRE_THEN_PROJECT, 8)
// clang-format on

#define MAP_ENUMERATOR(name, arity) MAP_##name,
typedef enum MapFunction { MAP_FUNCTIONS(MAP_ENUMERATOR) } MapFunction;
#undef MAP_ENUMERATOR

enum { MAX_MAP_INPUTS = 8 };

typedef struct Map {
    MapFunction function;
    bool fused;
    MathLibrary math;
    int64_t begin, end;
    int input_count;
    Elements output, inputs[MAX_MAP_INPUTS]; /* it may be one of them */
} Map;

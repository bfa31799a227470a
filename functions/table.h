/* The table of elementwise functions. The build reads it too, and compiles each file on its own.
 *
 * A row gives a function's name, its file in this folder, its tensor inputs, its scalar parameters,
 * and flags from ops/pointwise/function_flags.h. OP is a FUNCTION that is also an op of that name.
 * Define FUNCTION, and OP if it differs, and then include this file. */
#ifndef OP
#define OP FUNCTION
#endif

// clang-format off
FUNCTION(convert,             convert,         1, 0, CONVERTS)
OP(      add,                 add,             2, 0, ROUNDS_ONCE)
FUNCTION(add_scaled,          add,             2, 1, ROUNDS_ONCE)
OP(      addcmul,             add,             3, 1, 0)
OP(      mul,                 multiply,        2, 0, ROUNDS_ONCE)
OP(      pow,                 pow,             2, 0, CALLS_MATH)
OP(      neg,                 sign,            1, 0, 0)
OP(      abs,                 sign,            1, 0, 0)
OP(      maximum,             select,          2, 0, 0)
OP(      minimum,             select,          2, 0, 0)
OP(      clamp,               select,          3, 0, 0)
OP(      where,               select,          3, 0, TAKES_BOOL)
OP(      eq,                  compare,         2, 0, GIVES_BOOL)
OP(      ne,                  compare,         2, 0, GIVES_BOOL)
OP(      lt,                  compare,         2, 0, GIVES_BOOL)
OP(      le,                  compare,         2, 0, GIVES_BOOL)
OP(      gt,                  compare,         2, 0, GIVES_BOOL)
OP(      ge,                  compare,         2, 0, GIVES_BOOL)

#ifndef VALUE_INT64 /* The rest are never computed in integers. */
OP(      div,                 multiply,        2, 0, ROUNDS_ONCE)
OP(      sqrt,                sqrt,            1, 0, 0)
OP(      rsqrt,               sqrt,            1, 0, CALLS_MATH)
OP(      exp,                 exp,             1, 0, CALLS_MATH)
OP(      expm1,               expm1,           1, 0, CALLS_MATH)
OP(      exp2,                expm1,           1, 0, CALLS_MATH)
OP(      log,                 log,             1, 0, CALLS_MATH)
OP(      log1p,               log1p,           1, 0, CALLS_MATH)
OP(      log2,                log1p,           1, 0, CALLS_MATH)
OP(      log10,               log1p,           1, 0, CALLS_MATH)
OP(      sinh,                sinh,            1, 0, CALLS_MATH)
OP(      cosh,                sinh,            1, 0, CALLS_MATH)
OP(      tanh,                tanh,            1, 0, CALLS_MATH)
OP(      asinh,               asinh,           1, 0, CALLS_MATH)
OP(      acosh,               asinh,           1, 0, CALLS_MATH)
OP(      atanh,               asinh,           1, 0, CALLS_MATH)
OP(      erf,                 erf,             1, 0, CALLS_MATH)
OP(      erfc,                erfc,            1, 0, CALLS_MATH)
OP(      erfinv,              erfinv,          1, 0, CALLS_MATH)
OP(      sin,                 sin,             1, 0, CALLS_MATH)
OP(      cos,                 sin,             1, 0, CALLS_MATH)
OP(      tan,                 tan,             1, 0, CALLS_MATH)
OP(      asin,                asin,            1, 0, CALLS_MATH)
OP(      acos,                asin,            1, 0, CALLS_MATH)
OP(      atan,                atan,            1, 0, CALLS_MATH)
OP(      atan2,               atan,            2, 0, CALLS_MATH)
OP(      sigmoid,             sigmoid,         1, 0, CALLS_MATH)
OP(      silu,                sigmoid,         1, 0, CALLS_MATH)
OP(      gelu,                gelu,            1, 0, CALLS_MATH)
FUNCTION(gelu_tanh,           gelu,            1, 0, CALLS_MATH)

FUNCTION(lstm_state,          recurrent,       4, 0, CALLS_MATH)
FUNCTION(lstm_output,         recurrent,       2, 0, CALLS_MATH)
FUNCTION(gru_cell,            recurrent,       5, 0, CALLS_MATH)
FUNCTION(tanh_cell,           recurrent,       2, 0, CALLS_MATH)
FUNCTION(relu_cell,           recurrent,       2, 0, 0)

FUNCTION(subtract,            building_blocks, 2, 0, REPLAY_ONLY)
FUNCTION(subtract_twice,      building_blocks, 3, 0, REPLAY_ONLY)
FUNCTION(multiply_add,        building_blocks, 3, 0, REPLAY_ONLY)
FUNCTION(multiply_add_twice,  building_blocks, 5, 0, REPLAY_ONLY)
FUNCTION(exp_of_difference,   building_blocks, 2, 0, REPLAY_ONLY | CALLS_MATH)
FUNCTION(replace_outliers,    building_blocks, 5, 0, REPLAY_ONLY)
FUNCTION(normalise,           building_blocks, 5, 0, REPLAY_ONLY)
FUNCTION(project_then_centre, building_blocks, 6, 0, REPLAY_ONLY)
FUNCTION(centre_then_project, building_blocks, 8, 0, REPLAY_ONLY)
#endif
// clang-format on

#undef FUNCTION
#undef OP

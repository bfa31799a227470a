/* What a row of functions/table.h tells the kernels about its function. */
#pragma once

/* One of the FUNCTION_ constants of functions/names.h. Kernels never name one, and so are not
 * compiled again when the table grows. */
typedef int Function;

enum FunctionFlag {
    CALLS_MATH = 1,   /* its formula calls a math library's function, such as math_exp */
    ROUNDS_ONCE = 2,  /* it is one IEEE operation, so native kernels give the portable bits */
    TAKES_BOOL = 4,   /* one input is a mask */
    GIVES_BOOL = 8,   /* it compares, and so no plan changes its result */
    CONVERTS = 16,    /* it only changes the dtype */
    REPLAY_ONLY = 32, /* no op is made of it alone, and it needs no native kernel */
    /* Few models spend time in it, so only its 32-bit and 16-bit native kernels are specialised.
     * That keeps the build small. */
    RARE = 64,
    INTEGERS_ONLY = 128, /* it needs no kernels in the floating value types */
    ONLY_MATH = 256, /* it is one math call on its one input, so it shares its loops on the CPU */
    SUMMED = 512,    /* it is a loss's term, which a GPU adds up without storing it */
};

/* A function's arguments are its inputs, and then its scalar parameters. */
enum { MAX_ARGUMENTS = 8, MAX_SCALARS = 3 };

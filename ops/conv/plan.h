/* The plan of a convolution, which is computed as a GEMM of the weights and the input's patches. */
#pragma once

#include "ops/gemm/plan.h"

/* How the terms of a sum, one for each channel and tap of the window, are laid out along K. */
typedef enum TermOrder {
    TERMS_AS_STORED,  /* as the memory format has them */
    TERMS_BY_CHANNEL, /* channel tile, tap, channel within the tile */
    TERMS_BY_TAP,     /* tap, channel */
    /* These two are for weight gradients, whose sums run over positions. */
    TERMS_BY_SAMPLE, /* a depthwise one's: warps take turns at samples, and lanes at their positions
                      */
    TERMS_WINOGRAD,  /* a 3x3 one's: a term for each tile, at each of F(3x3, 4x4)'s 36 points */
} TermOrder;

typedef enum TapOrder {
    TAPS_BY_ROWS,
    TAPS_BY_COLUMNS,
    TAPS_REVERSED,
    TAPS_IN_PAIRS, /* by rows, each padded with zeros to an even length */
} TapOrder;

/* What a kernel does to unusual sums as it stores them. */
typedef enum Epilogue {
    EPILOGUE_PLAIN,
    EPILOGUE_ADDS_ZERO,             /* -0 becomes +0 */
    EPILOGUE_FLUSHES,               /* so do subnormal floats */
    EPILOGUE_ZEROES_MINUS_INFINITY, /* after rounding to the result's dtype */
} Epilogue;

typedef struct ConvPlan {
    GemmPlan gemm; /* first, so that a GEMM's kernel can take this plan for its own */

    TermOrder terms;
    /* The weight gradient has none of the next three. */
    int channel_tile; /* the channels are padded with zeros to a multiple of this */
    TapOrder taps;
    /* If not 0, each of four threads loads so many consecutive terms, and a tensor core's block
     * takes a quarter of its terms from each. */
    int k_vector;
    bool skips_padding; /* taps in the padding are left out, and not multiplied by zero */
    Epilogue epilogue;
} ConvPlan;

extern const struct Planner conv_planner;

/* The front end asks this: whether channels-last operands are convolved in that format. */
bool convolves_channels_last(const struct Call *call, tn_dtype dtype);

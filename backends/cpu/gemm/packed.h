/* The blocked GEMM, after BLIS. It reads its operands through callbacks, so a convolution can pack
 * its patches straight from the image. */
#pragma once

#include "backends/cpu/run.h"
#include "backends/cpu/simd/vector.h"
#include "ops/gemm/plan.h"

#define pack_panels VARIANT(pack_panels)
#define multiply_packed VARIANT(multiply_packed)
#define multiply_natively VARIANT(multiply_natively)
#define multiply_matrices VARIANT(multiply_matrices)
#define convolve VARIANT(convolve)

/* K is cut into blocks of this length, BLIS's KC. Each block is summed from zero and then added to
 * the total, which keeps float accumulation accurate. */
enum { K_BLOCK = 256 };

/* The micro-tile, MR rows by NR columns of sums, fills three quarters of the registers. */
enum {
    NR_VECTORS = 2,
    MR = VECTOR_REGISTERS * 3 / 4 / NR_VECTORS,
    NR = NR_VECTORS * VECTOR_LANES,
    MICRO_TILE = MR * NR,
};

/* An operand, seen as lines of K elements: a's rows, or b's columns. */
typedef struct GemmOperand {
    /* Returns `count` elements from (line, k) on, in `buffer` unless they can be used in place. */
    const Value *(*read)(const void *operand, Value *buffer, int64_t batch, int64_t line, int64_t k,
                         int64_t count);
    const void *operand;
    bool reads_along; /* `read` goes along K; otherwise it goes across lines, at one k */
} GemmOperand;

/* An operand's lines from `first_line` on, and their elements from `start` on. */
typedef struct OperandPart {
    int64_t batch, first_line, start;
} OperandPart;

/* Panels that follow each other, each [length][width]. The width is MR or NR. */
typedef struct Panels {
    Value *values;
    int64_t width, length;
} Panels;

/* Packs up to K_BLOCK elements of each of up to RUN lines, and fills the last panel with zeros. */
void pack_panels(Panels panels, const GemmOperand *source, OperandPart part, int64_t count,
                 int64_t k_count);

typedef struct GemmPosition {
    int64_t batch, row, column;
} GemmPosition;

typedef struct PackedGemm {
    int64_t batch, m, n, k;
    GemmOperand a, b;
    /* Takes a run of finished sums along a row, and may change them. */
    void (*finish)(const void *problem, GemmPosition start, Value *sums, int64_t count);
    const void *problem;
    /* If not NULL, reads the run of values that sums start from. Only a plan's GEMM has this. */
    void (*start)(const void *problem, GemmPosition start, Value *sums, int64_t count);
} PackedGemm;

enum { STRETCH = CACHE_LINE / 2 }; /* of 16-bit elements */

/* Multiplies a panel of a, [k_count][MR], by a panel of b, [k_count][NR], and adds the result to a
 * micro-tile of sums. For the `first` block of K, it overwrites the sums. */
typedef struct MicroKernel {
    void (*multiply)(const struct MicroKernel *kernel, Value *sums, const Value *a, const Value *b,
                     int64_t k_count, bool first);
    const GemmPlan *plan; /* or NULL */
    tn_dtype a_dtype, b_dtype;
    /* If not NULL, does the same arithmetic on unpacked rows of a. Only the first `columns` sums of
     * each row are needed. */
    void (*multiply_rows)(Value *sums, const Value *const *rows, const Value *b, int64_t k_count,
                          int64_t columns, bool first);
    /* If not NULL, does the same on NR unpacked columns of a 16-bit b, `stride` bytes apart.
     * `k_count` is a multiple of STRETCH. */
    void (*multiply_streamed)(const struct MicroKernel *kernel, Value *sums, const Value *a,
                              const char *b, int64_t stride, int64_t k_count, bool first);
    int64_t padding_rows; /* the last rows of this micro-tile, whose sums are not needed */
} MicroKernel;

tn_status multiply_packed(Launch *launch, const PackedGemm *matmul, MicroKernel kernel);

typedef tn_status Multiplier(Launch *launch, const PackedGemm *matmul);

/* The native GEMM. Its multiply-adds are fused if VECTOR_FUSES. */
Multiplier multiply_natively;

/* These describe a Gemm and a Conv as PackedGemms, and pass those to `multiply`. */
tn_status multiply_matrices(Launch *launch, const void *problem, Multiplier *multiply);
tn_status convolve(Launch *launch, const void *problem, Multiplier *multiply);

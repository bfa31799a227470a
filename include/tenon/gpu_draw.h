/* The seeded random numbers of PyTorch's CUDA kernels, on a simulated GPU. */
#ifndef TENON_GPU_DRAW_H
#define TENON_GPU_DRAW_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* The state of a CUDA generator. torch.manual_seed sets the seed, and an offset of 0. */
typedef struct tn_gpu_generator {
    uint64_t seed;
    uint64_t offset; /* a multiple of 4 */
} tn_gpu_generator;

typedef enum tn_gpu_distribution {
    TN_DRAW_UNIFORM = 1,        /* uniform_(a, b) */
    TN_DRAW_NORMAL = 2,         /* normal_(a, b) */
    TN_DRAW_LOG_NORMAL = 3,     /* log_normal_(a, b) */
    TN_DRAW_EXPONENTIAL = 4,    /* exponential_(a) */
    TN_DRAW_BERNOULLI = 5,      /* bernoulli_(a) */
    TN_DRAW_RANDOM = 6,         /* random_() */
    TN_DRAW_RANDOM_FROM_TO = 7, /* random_(low, high + 1) */
    /* The bool mask of native_dropout, which keeps an element with probability a. */
    TN_DRAW_DROPOUT_MASK = 8,
    /* A matrix whose row t has the 32-bit words that curand() gives to thread t, for modelling
     * other kernels. The offset stays as it is. */
    TN_DRAW_WORDS = 9,
} tn_gpu_distribution;

typedef struct tn_gpu_draw {
    tn_gpu_distribution distribution;
    double a, b;
    int64_t low, high;
    int vector_width; /* of dropout's kernel: 1, 2, 4 or 8 */
} tn_gpu_draw;

/* Fills a tensor of a simulated GPU in the order of its memory, and advances the generator. The
 * parameters enter PyTorch's formulas unchecked. A tensor with gaps that spans 2 GiB or more is not
 * modelled, and gives TN_ERROR_UNSUPPORTED. */
TN_CHECKED tn_status tn_draw_as_gpu(const tn_context *context, tn_tensor *tensor,
                                    tn_gpu_generator *generator, const tn_gpu_draw *draw);

TN_END_DECLS

#endif

/* The negative log-likelihood loss, as kernels see it. */
#pragma once

#include "runtime/dtype.h"

#include <inttypes.h>
#include <tenon/loss.h>

typedef enum NllPass {
    NLL_TOTAL,    /* the terms' sum or mean, and the total weight */
    NLL_TERMS,    /* each term, which is -input * weight */
    NLL_FACTORS,  /* each term's two factors, for a plan to add up */
    NLL_BACKWARD, /* the input's gradient */
} NllPass;

/* The input is [samples, classes, positions]. Each sample and position is a place, which has a
 * target and a term. Every array but the input is dense. The kernel checks the targets before it
 * writes, unless `may_write_first`. */
typedef struct Nll {
    NllPass pass;
    tn_loss_reduction reduction;
    tn_dtype dtype;
    int64_t samples, classes, positions;
    const char *input;
    int64_t sample_stride, class_stride, position_stride; /* in bytes */
    const int64_t *targets;
    int64_t ignore_index;
    const char *weights; /* by class, or NULL for ones */
    const char *grad_output;
    char *total_weight; /* NLL_TOTAL writes it, and NLL_BACKWARD reads it */
    char *output;
    char *term_weights;   /* NLL_FACTORS writes these, and -input to `output` */
    bool may_write_first; /* nobody sees the results if the call fails */
    bool has_logits;      /* the input, of one position, lacks its log_softmax: see fuses_losses */

    /* PyTorch has a kernel for each rank, and so the planner needs it. */
    int input_rank;
    bool is_loose_imitation; /* it is part of a call that PyTorch makes of other steps */
    tn_dtype quotient_dtype; /* if set, NLL_BACKWARD rounds grad_output / total_weight to it */
} Nll;

FORMULA int64_t place_count(const Nll *nll) {
    return nll->samples * nll->positions;
}

FORMULA bool is_class(const Nll *nll, int64_t target) {
    return target >= 0 && target < nll->classes;
}

FORMULA bool is_bad_target(const Nll *nll, int64_t target) {
    return target != nll->ignore_index && !is_class(nll, target);
}

static inline tn_status fail_target(const Nll *nll, int64_t target) {
    return FAIL(TN_ERROR_ARGUMENT, "the target %" PRId64 " is none of the %" PRId64 " classes",
                target, nll->classes);
}

/* For targets in the host's memory. */
static inline tn_status check_targets(const Nll *nll) {
    for (int64_t place = 0; place < place_count(nll); place++)
        if (is_bad_target(nll, nll->targets[place])) return fail_target(nll, nll->targets[place]);
    return TN_OK;
}

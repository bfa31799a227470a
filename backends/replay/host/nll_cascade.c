/* The cascade of nll_loss_out_frame, in ATen's native/LossNLL.cpp. */
#include "backends/replay/host/nll_cascade.h"

#define VALUE_FLOAT64
#include "ops/value.h"

enum { LEVELS = 8, LEVEL_BITS = 4 };

typedef struct PartialSums {
    double levels[LEVELS];
    tn_dtype dtype;
} PartialSums;

/* A level is emptied into the next after a place whose index ends in enough zeros. An ignored place
 * skips that too. */
static void add_term(PartialSums *sums, double term, int64_t place) {
    double *levels = sums->levels;
    levels[0] = round_as(sums->dtype, levels[0] + term);
    for (int l = 0; l + 1 < LEVELS && place % (INT64_C(1) << (l + 1) * LEVEL_BITS) == 0; l++) {
        levels[l + 1] = round_as(sums->dtype, levels[l + 1] + levels[l]);
        levels[l] = 0;
    }
}

static double total_of(const PartialSums *sums) {
    double total = 0;
    for (int l = 0; l < LEVELS; l++)
        total = round_as(sums->dtype, total + sums->levels[l]);
    return total;
}

void nll_cascade(double *sum, double *total_weight, const Nll *nll, const char *surprisals,
                 const char *weights, tn_dtype accumulator) {
    PartialSums losses = {.dtype = accumulator}, weight_sums = losses;
    int64_t count = 0;
    for (int64_t place = 0; place < place_count(nll); place++) {
        if (nll->targets[place] == nll->ignore_index) continue;
        const int64_t offset = place * dtype_size(nll->dtype);
        const double weight = load_value(weights + offset, nll->dtype);
        add_term(&losses,
                 round_as(nll->dtype, load_value(surprisals + offset, nll->dtype) * weight), place);
        add_term(&weight_sums, weight, place);
        count++;
    }
    *sum = total_of(&losses);
    *total_weight = nll->weights ? total_of(&weight_sums) : round_as(accumulator, (double)count);
}

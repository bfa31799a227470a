#include "ops/conv/terms.h"

enum { QUAD = 4 }; /* the threads that hold one row of a tensor core's operand */

static int64_t summed_channels(const Conv *conv) {
    return conv_k(conv) / spatial_size(&conv->weight);
}

static bool is_by_tap(const ConvPlan *plan, const Conv *conv) {
    return plan->terms == TERMS_AS_STORED ? conv->channels_last : plan->terms == TERMS_BY_TAP;
}

/* The number of terms within which k_vector moves them, or 1 if it moves none. */
static int64_t shuffled_span(const ConvPlan *plan) {
    const int block = plan->gemm.tensor_core.block;
    return block >= QUAD && QUAD * plan->k_vector > block ? QUAD * plan->k_vector : 1;
}

static int64_t unshuffled(const ConvPlan *plan, int64_t k) {
    const int64_t span = shuffled_span(plan), block = plan->gemm.tensor_core.block;
    if (span == 1) return k;
    const int64_t share = block / QUAD, step = k % span / block, thread = k % block / share;
    return k - k % span + thread * plan->k_vector + step * share + k % share;
}

static int64_t tap_count(TapOrder order, const FeatureMap *weight) {
    return weight->depth * weight->height * round_up(weight->width, order == TAPS_IN_PAIRS ? 2 : 1);
}

static int64_t stored_tap(TapOrder order, const FeatureMap *weight, int64_t tap) {
    const int64_t plane = weight->height * weight->width, in_plane = tap % plane,
                  row = round_up(weight->width, 2);
    switch (order) {
    case TAPS_BY_ROWS: break;
    case TAPS_BY_COLUMNS:
        return tap - in_plane + in_plane % weight->height * weight->width +
               in_plane / weight->height;
    case TAPS_REVERSED: return spatial_size(weight) - 1 - tap;
    case TAPS_IN_PAIRS:
        return tap % row < weight->width ? tap / row * weight->width + tap % row : ZERO_TERM;
    }
    return tap;
}

static int64_t term_at(const ConvPlan *plan, const Conv *conv, int64_t k) {
    const int64_t channels = summed_channels(conv), taps = tap_count(plan->taps, &conv->weight);
    const int64_t tile =
        is_by_tap(plan, conv) ? round_up(channels, plan->channel_tile) : plan->channel_tile;
    const int64_t channel = k / (tile * taps) * tile + k % tile,
                  tap = stored_tap(plan->taps, &conv->weight, k / tile % taps);
    if (channel >= channels || tap == ZERO_TERM) return ZERO_TERM;
    return conv->channels_last ? tap * channels + channel
                               : channel * spatial_size(&conv->weight) + tap;
}

bool takes_terms_as_stored(const ConvPlan *plan, const Conv *conv) {
    if (conv->pass == CONV_WEIGHT_GRADIENT) return true;
    const int64_t channels = summed_channels(conv);
    if (channels % plan->channel_tile != 0 || shuffled_span(plan) > 1) return false;
    if (tap_count(plan->taps, &conv->weight) == 1) return true;
    const int64_t tile = is_by_tap(plan, conv) ? channels : plan->channel_tile;
    return plan->taps == TAPS_BY_ROWS && tile == (conv->channels_last ? channels : 1);
}

int64_t most_terms(const ConvPlan *plan, const Conv *conv) {
    const int64_t channels = round_up(summed_channels(conv), plan->channel_tile);
    return round_up(channels * tap_count(plan->taps, &conv->weight), shuffled_span(plan));
}

/* In one unbroken sum, a block of zeros changes nothing, so it is left out. */
int64_t list_terms(int64_t *terms, const ConvPlan *plan, const Conv *conv) {
    const GemmPlan *gemm = &plan->gemm;
    const bool drops_zeros = gemm->tensor_core.block && gemm->split_k == 1 && gemm->lanes == 1 &&
                             !gemm->chain && !gemm->short_tile;
    const int64_t padded = most_terms(plan, conv),
                  block = drops_zeros ? gemm->tensor_core.block : padded;
    int64_t count = 0;
    for (int64_t first = 0; first < padded; first += block) {
        const int64_t length = min_i64(block, padded - first);
        bool are_zeros = true;
        for (int64_t i = 0; i < length; i++) {
            terms[count + i] = term_at(plan, conv, unshuffled(plan, first + i));
            are_zeros &= terms[count + i] == ZERO_TERM;
        }
        if (!are_zeros) count += length;
    }
    return count;
}

#include "backends/replay/host/attention/shown_keys.h"

#include "ops/attention/invariant.h"

void read_biases(float *biases, const Attention *attention, int64_t sample, int64_t head,
                 int64_t query, int64_t first, int64_t count) {
    const Heads *mask = &attention->bias;
    const int64_t stride = mask->column_stride * dtype_size(mask->dtype);
    copy_run(biases, row_address(attention, mask, sample, head, query) + first * stride,
             mask->dtype, stride, count);
    for (int64_t j = 0; mask->dtype == TN_BOOL && j < count; j++)
        biases[j] = biases[j] != 0 ? 0 : -INFINITY;
}

ShownKeys find_shown_keys(const Attention *attention, int64_t sample, int64_t head, int64_t query) {
    const int64_t keys = attention->keys;
    if (!attention->bias.data)
        return (ShownKeys){.end = attention->is_causal ? min_i64(query + 1, keys) : keys};
    float biases[RUN], top = -INFINITY;
    for (int64_t start = 0; start < keys; start += RUN) {
        read_biases(biases, attention, sample, head, query, start, min_i64(RUN, keys - start));
        for (int64_t j = 0; j < min_i64(RUN, keys - start); j++)
            top = biases[j] > top ? biases[j] : top;
    }
    ShownKeys shown = {keys, 0, lowest_shown(top)};
    for (int64_t start = 0; start < keys; start += RUN) {
        read_biases(biases, attention, sample, head, query, start, min_i64(RUN, keys - start));
        for (int64_t j = 0; j < min_i64(RUN, keys - start); j++) {
            if (biases[j] < shown.lowest_bias) continue;
            shown.first = min_i64(shown.first, start + j);
            shown.end = start + j + 1;
        }
    }
    return shown;
}

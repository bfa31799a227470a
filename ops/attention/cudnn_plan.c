/* cuDNN is closed. These rules come from the names and grids of the kernels that it launched on an
 * H100. */
#include "ops/attention/cudnn_plan.h"

enum { LONG_BLOCK = 128, SLICED_ROWS = 16, MOST_UNSPLIT_KEYS = 512, MOST_KEY_SPLITS = 64 };

/* The splits are doubled until every SM has a thread block, while each keeps a block of keys. */
static int decoding_splits(int64_t keys, int64_t tiles, int processors) {
    if (keys <= MOST_UNSPLIT_KEYS || tiles > processors / 2) return 1;
    int splits = 1;
    while (splits < MOST_KEY_SPLITS && splits * tiles < processors &&
           ceil_div(keys, 2 * (int64_t)splits) >= LONG_BLOCK)
        splits *= 2;
    return splits;
}

/* With one query, the heads that share their keys are the rows of a tile. */
bool plan_cudnn_attention(AttentionPlan *plan, const Attention *attention, int processors) {
    const int64_t keys = attention->keys, shared = attention->key.count,
                  tiles = attention->batch * shared *
                          ceil_div(attention->query.count / shared, SLICED_ROWS);
    plan->variant = ATTENTION_CUDNN;
    plan->key_block = plan->query_tile = LONG_BLOCK;
    if (attention->queries > 1) return true;
    if (keys <= (attention->batch * attention->query.count <= processors ? 256 : 128)) {
        plan->variant = ATTENTION_CUDNN_DECODING;
        plan->key_block = keys <= 32 ? 32 : 64;
    } else {
        plan->variant = ATTENTION_CUDNN_SLICED;
        plan->splits = decoding_splits(keys, tiles, processors);
        plan->interleave = plan->splits > 1 ? LONG_BLOCK : 0;
    }
    return !attention->is_causal && shared == attention->value.count;
}

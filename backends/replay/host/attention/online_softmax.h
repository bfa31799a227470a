/* The softmax of one query's scores, which fused kernels take a block of keys at a time. */
#pragma once

#include "backends/cpu/run.h"
#include "ops/attention/plan.h"
#include "ops/attention/problem.h"

#define softmax_for VARIANT(softmax_for)
#define weigh_block VARIANT(weigh_block)
#define rescale VARIANT(rescale)
#define add_block_values VARIANT(add_block_values)
#define merge_warps VARIANT(merge_warps)
#define finish_query VARIANT(finish_query)

typedef struct Softmax {
    const AttentionPlan *plan;
    const Attention *attention;
    bool scales_first; /* the scores are scaled before the largest is found */
    float scale;       /* what is then left of the problem's */
    float to_exponent; /* that, times log2(e) */
} Softmax;

Softmax softmax_for(const AttentionPlan *plan, const Attention *attention);

/* A quad of threads shares a warp's scores for one query. Some kernels give each of their warps a
 * run of the keys. */
enum { QUAD = 4, WARPS = 4, WARP_KEYS = 32 };

/* What a query has gathered from the blocks of one split. */
typedef struct Progress {
    float largest; /* of the scores; the GPU's kernels but flash keep it as an exponent */
    float sums[QUAD];
    float *values;   /* their weighted sum, or one for each warp */
    int64_t visited; /* blocks */
    bool is_normalised;
} Progress;

/* A query's scores for a block of keys. There is room for MOST_BLOCK_KEYS of them. */
typedef struct ScoreRow {
    float *scores;
    const float *bias;      /* or NULL */
    int64_t count, visible; /* the keys after the visible ones are masked */
} ScoreRow;

/* Turns the scores into weights. Returns the factor by which the values' sum must shrink. */
float weigh_block(const Softmax *softmax, Progress *progress, ScoreRow row);
void rescale(const Softmax *softmax, float *values, float factor);
/* In place of `rescale`, for a kernel that sums each block's values from zero. */
void add_block_values(const Softmax *softmax, Progress *progress, const float *block, float factor,
                      bool normalises);

/* Adds the warps' sums of values, which lie `width` apart, into the first. */
void merge_warps(float *values, int64_t width);

/* Merges the splits into the first one's values, and normalises those. Returns the log-sum-exp. */
float finish_query(const Softmax *softmax, Progress *splits, int64_t count);

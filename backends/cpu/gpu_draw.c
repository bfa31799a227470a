/* The numbers of PyTorch's CUDA kernels, with the formulas of ATen's core/TransformationHelper.h.
 * Each loop takes one call of Philox in a block of the GPU's threads, side by side. */
#include "ops/sequence/gpu_draw.h"

#include "backends/cpu/run.h"
#include "functions/support/curand.h"
#include "ops/sequence/philox.h"
#include "runtime/parallel.h"

#define cpu_gpu_draw VARIANT(cpu_gpu_draw)
Kernel cpu_gpu_draw;

enum { BLOCK = 256, WORDS = 4, BLOCKS_PER_TASK = GRAIN / (BLOCK * WORDS) };

typedef struct Block {
    int64_t first_thread, call;
    uint32_t words[WORDS][BLOCK];
} Block;

/* Where the block's threads put one of a call's numbers. The stride is in bytes. */
typedef struct Lane {
    char *output;
    int64_t stride, count;
} Lane;

static Lane lane_of(const GpuDraw *draw, const Block *block, int lane) {
    const int64_t width = draw->vector_width, size = dtype_size(draw->sequence.dtype);
    int64_t first = (block->call * draw->lanes + lane) * draw->threads + block->first_thread;
    if (width) {
        /* A vector of two leaves half of its call unused. */
        const int64_t calls = ceil_div(width, WORDS), place = block->call % calls * WORDS + lane;
        if (place >= width) return (Lane){0};
        first = (block->call / calls * draw->threads + block->first_thread) * width + place;
    }
    const int64_t step = max_i64(width, 1), left = draw->sequence.count - first;
    if (left <= 0) return (Lane){0};
    return (Lane){draw->sequence.output + first * size, step * size,
                  min_i64(BLOCK, ceil_div(left, step))};
}

/* It computes in integers, so the float32 build serves for doubles too. */
#define call_philox JOIN(JOIN(call_philox, ISA_NAME), float32)
void call_philox(Block *block, const GpuDraw *draw);

#ifdef VALUE_FLOAT32
void call_philox(Block *block, const GpuDraw *draw) {
    const uint64_t seed = draw->sequence.seed, counter = draw->counter + (uint64_t)block->call,
                   first_thread = (uint64_t)block->first_thread;
    for (uint64_t t = 0; t < BLOCK; t++) {
        const RandomBits bits = philox(seed, counter, first_thread + t);
        for (int word = 0; word < WORDS; word++)
            block->words[word][t] = bits.words[word];
    }
}
#endif

SPECIALISED RandomWord word_of(const Block *block, int64_t lane, int t) {
#ifdef VALUE_FLOAT32
    return block->words[lane][t];
#else
    return block->words[2 * lane][t] ^ (uint64_t)block->words[2 * lane + 1][t] << 21;
#endif
}

static void write_integers(Lane to, const GpuDraw *draw, const Block *block, int64_t lane) {
    const tn_dtype dtype = draw->sequence.dtype;
    for (int t = 0; t < to.count; t++) {
        const uint64_t bits = draw->lanes == WORDS ? block->words[lane][t]
                                                   : joined_words(block->words[2 * lane][t],
                                                                  block->words[2 * lane + 1][t]);
        const uint64_t rest = bits <= draw->span ? bits : bits % (draw->span + 1);
        const int64_t number = (int64_t)(rest + (uint64_t)draw->low);
        char *at = to.output + t * to.stride;
        if (is_floating(dtype) || dtype == TN_BOOL)
            store_value(at, dtype, (Value)number);
        else
            memcpy(at, &number, (size_t)dtype_size(dtype)); /* its low bytes */
    }
}

/* The bounds and their difference are rounded to the dtype. What reaches `to` wraps round. */
SPECIALISED void stretch(tn_dtype dtype, Value *values, Value a, Value b) {
    const Value from = round_as(dtype, a), to = round_as(dtype, b),
                range = round_as(dtype, to - from);
    for (int t = 0; t < BLOCK; t++) {
        const Value value = round_as(dtype, fma(values[t], range, from));
        values[t] = value == to ? from : value;
    }
}

/* From standard normal numbers, or from uniform ones in (0, 1]. */
static void transform(Value *restrict values, const GpuDraw *draw) {
    const Value a = (Value)draw->a, b = (Value)draw->b;
    switch (draw->transform) {
    case TRANSFORM_UNIFORM:
        if (sizeof(Value) == sizeof(double) || draw->sequence.dtype == VALUE_DTYPE)
            stretch(VALUE_DTYPE, values, a, b);
        else if (draw->sequence.dtype == TN_FLOAT16)
            stretch(TN_FLOAT16, values, a, b);
        else
            stretch(TN_BFLOAT16, values, a, b);
        break;
    case TRANSFORM_NORMAL:
        for (int t = 0; t < BLOCK; t++)
            values[t] = fma(values[t], b, a);
        break;
    case TRANSFORM_LOG_NORMAL:
        for (int t = 0; t < BLOCK; t++)
            values[t] = aten_exp(fma(values[t], b, a));
        break;
    case TRANSFORM_EXPONENTIAL: {
        const Value least = two_to_the(-FRACTION_BITS - 1); /* so that no result is 0 */
        for (int t = 0; t < BLOCK; t++) {
            const Value logarithm = aten_log(values[t]);
            values[t] = -1 / a * (values[t] >= 1 - least ? -least : logarithm);
        }
        break;
    }
    case TRANSFORM_BERNOULLI:
        for (int t = 0; t < BLOCK; t++)
            values[t] = (Value)(values[t] < a);
        break;
    case TRANSFORM_INTEGER: break;
    }
}

static void draw_block(const GpuDraw *draw, Block *block) {
    Value pair[2][BLOCK]; /* an even lane makes the next one's normal numbers too */
    call_philox(block, draw);
    for (int lane = 0; lane < draw->lanes; lane++) {
        const Lane to = lane_of(draw, block, lane);
        Value *values = pair[lane % 2];
        if (to.count == 0) return;
        if (draw->transform == TRANSFORM_INTEGER) {
            write_integers(to, draw, block, lane);
            continue;
        }
        if (!is_normal(draw->transform)) {
            for (int t = 0; t < BLOCK; t++)
                values[t] = curand_unit(word_of(block, lane, t));
        } else if (lane % 2 == 0) {
            for (int t = 0; t < BLOCK; t++) {
                const SineAndCosine normals =
                    curand_normals(word_of(block, lane, t), word_of(block, lane + 1, t));
                pair[0][t] = normals.sine;
                pair[1][t] = normals.cosine;
            }
        }
        transform(values, draw);
        write_run(to.output, draw->sequence.dtype, to.stride, values, to.count);
    }
}

/* The grid's blocks count once for each call that their threads make. */
static int64_t count_blocks(const GpuDraw *draw) {
    const int64_t at_a_time = draw->vector_width ? draw->vector_width : draw->lanes;
    const int64_t calls =
        ceil_div(draw->sequence.count, draw->threads * at_a_time) * ceil_div(at_a_time, WORDS);
    return calls * ceil_div(draw->threads, BLOCK);
}

static void draw_blocks(const void *problem, int64_t task, int worker) {
    (void)worker;
    const GpuDraw *draw = problem;
    const int64_t grid = ceil_div(draw->threads, BLOCK),
                  end = min_i64((task + 1) * BLOCKS_PER_TASK, count_blocks(draw));
    Block block;
    for (int64_t i = task * BLOCKS_PER_TASK; i < end; i++) {
        block.first_thread = i % grid * BLOCK;
        block.call = i / grid;
        draw_block(draw, &block);
    }
}

tn_status cpu_gpu_draw(Launch *launch, const void *problem) {
    parallel_for(launch->threads, ceil_div(count_blocks(problem), BLOCKS_PER_TASK), draw_blocks,
                 problem);
    return TN_OK;
}

/* The order of gpu_reduce_kernel, as setReduceConfig lays it out, in ATen's native/cuda/Reduce.cuh.
 */
#include "dispatch/occupancy.h"
#include "ops/reduce/orders.h"

enum {
    BLOCK_THREADS = 512,
    SHORTEST_PACKED_ROW = 128,
    FEWEST_PER_THREAD = 16,
    MOST_PER_THREAD = 256,
};

/* Whether a block's neighbouring threads work on one output. */
static bool is_inner(const ReductionLayout *layout) {
    return layout->reduced_rank == layout->rank ||
           (layout->reduced_rank > 0 &&
            layout->dims[0].stride < layout->dims[layout->reduced_rank].stride);
}

/* Where neighbouring threads work on different outputs, each takes up to four, as the alignment
 * allows. */
static int64_t outputs_per_thread(const ReductionLayout *layout) {
    const struct Dim *first_kept = &layout->dims[layout->reduced_rank];
    if (first_kept->stride != 1) return 1;
    int64_t bits = 4 | layout->address | first_kept->size;
    for (const struct Dim *dim = layout->dims; dim < layout->dims + layout->rank; dim++)
        if (dim != first_kept) bits |= dim->stride;
    return bits & -bits;
}

/* The threads that share an output: along a block's two axes, and the blocks. */
typedef struct OutputThreads {
    int64_t x, y, blocks;
} OutputThreads;

static OutputThreads choose_threads(const ReductionLayout *layout, const tn_device_info *gpu,
                                    int64_t loaded) {
    const bool inner = is_inner(layout);
    const int64_t count = layout->per_output, shared = inner ? 1 : outputs_per_thread(layout);
    const int64_t threads = BLOCK_THREADS / shared;
    const int64_t across = power_of_two_below(inner ? count / loaded : layout->outputs / shared);
    const int64_t down = power_of_two_below(inner ? layout->outputs : count);
    const int64_t height = min_i64(down, threads / min_i64(across, WARP));
    const int64_t width = min_i64(across, threads / height);

    OutputThreads team = {inner ? width : 1, 1, 1};
    if (ceil_div(count, team.x) < min_i64(FEWEST_PER_THREAD * height, MOST_PER_THREAD)) return team;
    team.y = height;
    const int64_t per_thread = ceil_div(count, team.x * team.y);
    const int64_t grid = inner ? layout->outputs : ceil_div(layout->outputs, shared * width);
    const int64_t full_grid = gpu->processors * (threads_per_sm(gpu) / (width * height));
    if (per_thread >= MOST_PER_THREAD && grid <= full_grid)
        team.blocks =
            max_i64(min_i64(ceil_div(full_grid, grid), ceil_div(per_thread, FEWEST_PER_THREAD)),
                    ceil_div(per_thread, MOST_PER_THREAD));
    return team;
}

Order gpu_reduction_order(const ReductionLayout *layout, const tn_device_info *gpu, int depth,
                          int pack) {
    const bool packed = is_inner(layout) && layout->reduced_rank == 1 &&
                        layout->dims[0].stride == 1 && layout->per_output >= SHORTEST_PACKED_ROW;
    const OutputThreads team = choose_threads(layout, gpu, packed ? pack : 1);
    const int64_t block = team.x * team.y, threads = block * team.blocks;
    Order order = strided_order(threads * (packed ? pack : depth));
    if (packed) {
        order.tree.edges = EDGES_TO_THREADS;
        order.tree.pack = pack;
        order.tree.misalignment = (int)(layout->address % pack);
    }
    add_stage(&order, MERGE_IN_TURN, packed ? pack : depth, packed ? 1 : threads);
    add_stage(&order, MERGE_HALVES, team.x, 1);
    add_stage(&order, MERGE_HALVES, team.y, 1);
    if (team.blocks == 1) return order;

    /* The last block to finish merges all the blocks' results. */
    add_stage(&order, MERGE_IN_TURN, ceil_div(team.blocks, block), block);
    add_stage(&order, MERGE_HALVES, team.y, team.x);
    add_stage(&order, MERGE_HALVES, team.x, 1);
    return order;
}

Order gpu_sum_order(const ReductionLayout *layout, const tn_device_info *gpu) {
    return gpu_reduction_order(layout, gpu, 4, is_16_bit_float(layout->dtype) ? 8 : 4);
}

Order gpu_moments_order(const ReductionLayout *layout, const tn_device_info *gpu) {
    return gpu_reduction_order(layout, gpu, 2, 2);
}

/* LpNormFunctor, in ATen's native/cuda/ForeachReduceOp.cu, gives each chunk to a block, whose
 * threads keep four sums each. One more block then adds up the chunks. */
Order gpu_foreach_order(const ReductionLayout *layout) {
    enum { CHUNK = 65536, DEPTH = 4 };
    const int64_t chunks = ceil_div(layout->per_output, CHUNK);
    const bool packed = layout->per_output % DEPTH == 0 && layout->address % DEPTH == 0;
    Order order = strided_order((int64_t)BLOCK_THREADS * DEPTH);
    order.row = CHUNK;
    order.tree.row_groups.count = (int)chunks;
    add_stage(&order, MERGE_IN_TURN, DEPTH, packed ? 1 : BLOCK_THREADS);
    add_stage(&order, MERGE_HALVES, WARP, 1);
    add_stage(&order, MERGE_HALVES, BLOCK_THREADS / WARP, 1);
    add_stage(&order, MERGE_IN_TURN, ceil_div(chunks, BLOCK_THREADS), BLOCK_THREADS);
    add_stage(&order, MERGE_HALVES, WARP, 1);
    add_stage(&order, MERGE_HALVES, BLOCK_THREADS / WARP, 1);
    return order;
}

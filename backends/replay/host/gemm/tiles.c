/* A task owns a tile of the output, and walks the plan's tree of sums once for all of its elements.
 * So every order is vectorised in the same way, across the tile's columns. */
#include "backends/replay/host/gemm/tiles.h"

#include "backends/replay/host/gemm/tile.h"
#include "runtime/parallel.h"

enum {
    TILE_SIDE = 192,
    STAGE_BYTES = 1 << 20,       /* tiles shrink until an operand's stage is this small */
    MOST_STAGE_BYTES = 16 << 20, /* if even one panel's is larger, nothing is staged */
    TASKS_PER_THREAD = 4,
    SERIAL_WORK = 1 << 16, /* multiply-adds that are done before a helper would wake */
};

static GemmPosition start_of_row(const Tile *tile, int64_t row) {
    return (GemmPosition){tile->batch, tile->a.first_line + row, tile->b.first_line};
}

static void read_addend(const Tile *tile, Value *sums) {
    const PackedGemm *matmul = tile->job->gemm->matmul;
    Value line[TILE_SIDE] = {0};
    for (int64_t row = 0; row < tile->padded_rows; row++) {
        if (row < tile->a.lines)
            matmul->start(matmul->problem, start_of_row(tile, row), line, tile->b.lines);
        for (int64_t column = 0; column < tile->b.lines; column += NR)
            memcpy(micro_tile_at(tile, sums, row, column), line + column, NR * sizeof(Value));
    }
}

static void finish_sums(const Tile *tile, Value *sums) {
    const PackedGemm *matmul = tile->job->gemm->matmul;
    Value line[TILE_SIDE];
    for (int64_t row = 0; row < tile->a.lines; row++) {
        for (int64_t column = 0; column < tile->b.lines; column += NR)
            memcpy(line + column, micro_tile_at(tile, sums, row, column), NR * sizeof(Value));
        matmul->finish(matmul->problem, start_of_row(tile, row), line, tile->b.lines);
    }
}

static void round_sums(const Tile *tile, tn_dtype dtype, Value *sums) {
    for (int64_t i = 0; dtype != VALUE_DTYPE && i < tile->size; i++)
        sums[i] = round_as(dtype, sums[i]);
}

static void add_sums(const Tile *tile, Value *restrict sums, const Value *restrict more) {
    const int64_t size = tile->size;
    for (int64_t i = 0; i < size; i++)
        sums[i] += more[i];
}

/* Some terms, and how a level of the plan cuts them. */
typedef struct Parts {
    const Terms *whole;
    CutLevel level;
    Cut cut;
} Parts;

static Parts parts_of(const Tile *tile, const Terms *whole, CutLevel level) {
    return (Parts){whole, level, cut_terms(tile->plan, level, whole->count)};
}

// NOLINTBEGIN(misc-no-recursion): once for each level of the plan, and of a merge's tree

static void sum_group(Tile *tile, const Parts *parts, PartGroup group, Value *sums);

static void sum_part(Tile *tile, const Parts *parts, int64_t index, Value *sums) {
    const Terms terms = part_of_terms(parts->whole, parts->cut, index);
    if (parts->level == CUT_CHAINS) {
        sum_chain(tile, &terms, sums);
        return;
    }
    const Parts inner = parts_of(tile, &terms, parts->level + 1);
    sum_group(tile, &inner, (PartGroup){0, 1, inner.cut.parts}, sums);
    if (parts->level == CUT_SLICES && tile->plan->split_k > 1 &&
        tile->plan->partial_sums == PARTIALS_ROUNDED)
        round_sums(tile, tile->job->gemm->output_dtype, sums);
}

static void sum_group(Tile *tile, const Parts *parts, PartGroup group, Value *sums) {
    if (group.count == 1) {
        sum_part(tile, parts, group.first, sums);
        return;
    }
    sum_group(tile, parts, branch_of_group(parts->cut, group, 0), sums);
    PartGroup branch;
    for (int64_t i = 1; (branch = branch_of_group(parts->cut, group, i)).count > 0; i++) {
        sum_group(tile, parts, branch, sums + tile->size);
        add_sums(tile, sums, sums + tile->size);
        round_sums(tile, tile->plan->accumulator, sums);
    }
}

// NOLINTEND(misc-no-recursion)

/* sums = alpha * sums + beta * addend, with the roundings that the plan asks for. */
static void combine(const Tile *tile, Value alpha, Value *restrict sums, Value beta,
                    Value *restrict addend) {
    const int64_t size = tile->size;
    const bool fuses = tile->plan->fma & FUSES_RESULTS,
               fuses_alpha = fuses && tile->plan->alpha == ALPHA_FUSED;
    if (!fuses_alpha) scale_values(sums, size, alpha);
    if (!fuses || fuses_alpha) scale_values(addend, size, beta);
    const Value factor = fuses_alpha ? alpha : fuses ? beta : 1;
    if (factor == 1)
        add_sums(tile, sums, addend);
    else
        for (int64_t i = 0; i < size; i++)
            sums[i] = times_plus(factor, fuses_alpha ? sums[i] : addend[i],
                                 fuses_alpha ? addend[i] : sums[i]);
}

/* In place of an addend, most kernels add a zero, which turns -0 into +0. */
static void apply_epilogue(const Tile *tile, Value *sums, bool has_addend) {
    const PlannedGemm *gemm = tile->job->gemm;
    Value *addend = sums + tile->size;
    if (has_addend) {
        read_addend(tile, addend);
        combine(tile, gemm->alpha, sums, gemm->beta, addend);
    } else if (tile->plan->alpha == ALPHA_APART || gemm->starts_chain) {
        scale_values(sums, tile->size, gemm->alpha);
    } else {
        memset(addend, 0, (size_t)tile->size * sizeof(Value));
        combine(tile, gemm->alpha, sums, 1, addend);
    }
}

/* In serial split-K, each further slice takes the result so far as its addend. */
static void add_running_slices(Tile *tile, const Parts *slices, Value *total) {
    const PlannedGemm *gemm = tile->job->gemm;
    Value *sums = total + tile->size;
    for (int64_t i = 1; i < slices->cut.parts; i++) {
        round_sums(tile, gemm->output_dtype, total);
        sum_part(tile, slices, i, sums);
        combine(tile, gemm->alpha, sums, 1, total);
        memcpy(total, sums, (size_t)tile->size * sizeof(Value));
    }
}

static void compute_results(Tile *tile, Value *sums) {
    const PlannedGemm *gemm = tile->job->gemm;
    const Terms all = {.count = gemm->matmul->k};
    const Parts slices = parts_of(tile, &all, CUT_SLICES);
    const bool is_running = tile->plan->partial_sums == PARTIALS_RUNNING,
               rounds_first = tile->plan->bias == BIAS_AFTER_ROUNDING,
               has_addend = gemm->matmul->start && !gemm->starts_chain;
    tile->is_started = gemm->matmul->start && gemm->starts_chain;
    if (tile->is_started) {
        read_addend(tile, sums);
        scale_values(sums, tile->size, gemm->beta);
    }
    sum_group(tile, &slices, (PartGroup){0, 1, is_running ? 1 : slices.cut.parts}, sums);
    apply_epilogue(tile, sums, has_addend && !rounds_first);
    if (is_running) add_running_slices(tile, &slices, sums);
    if (!rounds_first) return;
    round_sums(tile, gemm->output_dtype, sums);
    if (!has_addend) return;
    read_addend(tile, sums + tile->size);
    combine(tile, 1, sums, gemm->beta, sums + tile->size);
}

static Tile tile_of(const TileJob *job, int64_t task) {
    const PackedGemm *matmul = job->gemm->matmul;
    const int64_t row = task / job->tiles_across % job->tiles_down * job->rows,
                  column = task % job->tiles_across * job->columns;
    Tile tile = {job, job->gemm->kernel.plan, task / job->tiles_across / job->tiles_down,
                 .a = {&matmul->a, MR, row, .lines = min_i64(job->rows, matmul->m - row),
                       .scale = job->gemm->a_scale},
                 .b = {&matmul->b, NR, column, .lines = min_i64(job->columns, matmul->n - column),
                       .scale = job->gemm->b_scale}};
    tile.padded_rows = round_up(tile.a.lines, MR);
    tile.size = tile.padded_rows * round_up(tile.b.lines, NR);
    return tile;
}

/* Gives an operand its share of the workspace, and returns what is left. */
static Value *prepare_operand(const Tile *tile, TileOperand *operand, Value *workspace) {
    const int64_t lines = round_up(operand->lines, operand->width);
    operand->packed = workspace;
    workspace += lines * tile->job->block_length;
    if (!tile->job->stage_length) return workspace;
    operand->stage = workspace;
    stage_operand(tile, operand);
    return workspace + lines * tile->job->stage_length;
}

static void multiply_tile(const void *context, int64_t task, int worker) {
    const TileJob *job = context;
    Tile tile = tile_of(job, task);
    Value *sums = job->workspaces + worker * job->workspace_size;
    sums = prepare_operand(&tile, &tile.a, prepare_operand(&tile, &tile.b, sums));
    compute_results(&tile, sums);
    finish_sums(&tile, sums);
}

/* Large tiles need the least packing, so they are cut only to keep every thread busy. */
static void choose_tiles(TileJob *job, int threads) {
    const PackedGemm *matmul = job->gemm->matmul;
    const int64_t side =
        min_i64(TILE_SIDE, STAGE_BYTES / (int64_t)sizeof(Value) / (job->stage_length + 1));
    int64_t down = ceil_div(matmul->m, max_i64(side / MR, 1) * MR),
            across = ceil_div(matmul->n, max_i64(side / NR, 1) * NR);
    for (;; ++*(job->columns == NR || job->rows > max_i64(job->columns, MR) ? &down : &across)) {
        job->rows = round_up(ceil_div(matmul->m, down), MR);
        job->columns = round_up(ceil_div(matmul->n, across), NR);
        job->tiles_down = ceil_div(matmul->m, job->rows);
        job->tiles_across = ceil_div(matmul->n, job->columns);
        const int64_t tasks = matmul->batch * job->tiles_down * job->tiles_across;
        if (tasks % threads == 0 || tasks >= (int64_t)TASKS_PER_THREAD * threads ||
            (job->columns == NR && job->rows <= max_i64(MR, NR)))
            return;
    }
}

tn_status multiply_in_tiles(Launch *launch, const PlannedGemm *gemm) {
    _Static_assert(TILE_SIDE % MR == 0 && TILE_SIDE % NR == 0, "a tile holds whole micro-tiles");
    const PackedGemm *matmul = gemm->matmul;
    const GemmPlan *plan = gemm->kernel.plan;
    const bool has_short_runs = plan->lanes > 1 || (plan->interleave && plan->split_k > 1);
    const bool stages =
        has_short_runs && matmul->k <= MOST_STAGE_BYTES / NR / (int64_t)sizeof(Value);
    TileJob job = {gemm, .stage_length = stages ? matmul->k : 0,
                   .block_length =
                       min_i64(K_BLOCK, matmul->k + plan->short_tile + plan->tensor_core.block)};

    const bool is_small = matmul->batch * matmul->m * matmul->n < SERIAL_WORK / matmul->k;
    choose_tiles(&job, is_small ? 1 : launch->threads);
    const int64_t tasks = matmul->batch * job.tiles_down * job.tiles_across;
    const int threads = is_small ? 1 : (int)min_i64(launch->threads, tasks);
    job.workspace_size = round_up((job.rows + job.columns) * (job.block_length + job.stage_length) +
                                      job.rows * job.columns * most_partial_sums(plan),
                                  CACHE_LINE);
    void *memory;
    TRY(launch->scratch(launch, &memory, threads * job.workspace_size * (int64_t)sizeof(Value)));
    job.workspaces = memory;
    parallel_for(threads, tasks, multiply_tile, &job);
    return TN_OK;
}

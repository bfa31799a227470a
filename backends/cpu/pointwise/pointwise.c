#include "backends/cpu/direct.h"
#include "backends/cpu/pointwise/function_kernels.h"
#include "backends/cpu/walk.h"
#include "ops/pointwise/problem.h"

enum { SHORT_ROW = RUN / 8 };

typedef struct PointwiseJob {
    const Pointwise *problem;
    const FunctionLoops *kernels;
    bool streams;
} PointwiseJob;

/* Sets only the fields that are used, since clearing them all would slow the smallest calls. */
static void start_runs(FunctionRuns *runs, const PointwiseJob *job) {
    runs->streams = job->streams;
    for (int i = 0; i < MAX_SCALARS; i++)
        runs->scalars[i] = SCALAR_VALUE(job->problem->scalars[i]);
}

/* The part of a tile that fills a run: some of one row, or several short rows. */
typedef struct TilePiece {
    int64_t row, rows, first, count;
} TilePiece;

static char *piece_data(const Loop *loop, int index, const Tile *tile, TilePiece piece) {
    const Operand *operand = &loop->operands[index];
    return operand->data + tile->offsets[index] + piece.row * row_stride(operand, tile) +
           piece.first * operand->strides[0];
}

static bool rows_join(const Operand *operand, const Tile *tile, TilePiece piece) {
    return piece.rows == 1 || row_stride(operand, tile) == piece.count * operand->strides[0];
}

static const Value *read_piece(Value *buffer, const Pointwise *problem, int index, const Tile *tile,
                               TilePiece piece) {
    const Operand *input = &problem->loop.operands[index];
    if (!input->data) {
        const Value constant = SCALAR_VALUE(problem->constants[index - 1]);
        return read_run(buffer, (const char *)&constant, VALUE_DTYPE, 0, piece.rows * piece.count);
    }
    const char *data = piece_data(&problem->loop, index, tile, piece);
    if (rows_join(input, tile, piece))
        return read_run(buffer, data, input->dtype, input->strides[0], piece.rows * piece.count);
    for (int64_t row = 0; row < piece.rows; row++)
        copy_run(buffer + row * piece.count, data + row * row_stride(input, tile), input->dtype,
                 input->strides[0], piece.count);
    return buffer;
}

/* Whether what was read for the tile's first piece serves this one too. */
static bool repeats(const Operand *input, const Tile *tile, TilePiece piece) {
    return (piece.row > 0 || piece.first > 0) && row_stride(input, tile) == 0 &&
           (input->strides[0] == 0 || piece.count == tile->count);
}

/* Whether every operand is a run of Values as it lies, so that no buffer limits the length. */
static inline bool needs_no_buffers(const PointwiseJob *job) {
    const Pointwise *problem = job->problem;
    for (int i = 0; i < problem->loop.operand_count; i++) {
        const Operand *operand = &problem->loop.operands[i];
        if (operand->dtype != VALUE_DTYPE || operand->strides[0] != sizeof(Value)) return false;
    }
    return !(job->kernels->flags & CONVERTS);
}

static void map_rows_in_place(const PointwiseJob *job, const Tile *tile) {
    const Loop *loop = &job->problem->loop;
    FunctionRuns runs;
    start_runs(&runs, job);
    runs.count = tile->count;
    for (TilePiece piece = {0}; piece.row < tile->rows; piece.row++) {
        runs.output = (Value *)piece_data(loop, 0, tile, piece);
        for (int i = 1; i < loop->operand_count; i++)
            runs.inputs[i - 1] = (const Value *)piece_data(loop, i, tile, piece);
        job->kernels->native(&runs);
    }
}

/* Short rows go through one run together, if the output's follow each other. */
static void map_pieces(const PointwiseJob *job, const Tile *tile) {
    const Pointwise *problem = job->problem;
    const Operand *operands = problem->loop.operands, *out = operands;
    const bool joins = tile->rows > 1 && tile->count <= SHORT_ROW &&
                       row_stride(out, tile) == tile->count * out->strides[0];
    RunBuffer buffers[MAX_OPERANDS];
    FunctionRuns runs = {0};
    start_runs(&runs, job);
    for (TilePiece piece = {0}; piece.row < tile->rows; piece.row += piece.rows) {
        piece.rows = joins ? min_i64(RUN / tile->count, tile->rows - piece.row) : 1;
        for (piece.first = 0; piece.first < tile->count; piece.first += RUN) {
            piece.count = min_i64(RUN, tile->count - piece.first);
            runs.count = piece.rows * piece.count;
            for (int i = 1; i < problem->loop.operand_count; i++)
                if (!repeats(&operands[i], tile, piece))
                    runs.inputs[i - 1] = read_piece(buffers[i].values, problem, i, tile, piece);
            char *to = piece_data(&problem->loop, 0, tile, piece);
            const Value *results = runs.inputs[0];
            if (!(job->kernels->flags & CONVERTS)) {
                results = runs.output =
                    run_target(buffers[0].values, to, out->dtype, out->strides[0]);
                job->kernels->native(&runs);
            }
            write_run(to, out->dtype, out->strides[0], results, runs.count);
        }
    }
}

/* Whether every operand is a constant, or dense bfloat16 in rows of whole cache lines. */
static bool lies_in_pairs(const PointwiseJob *job, const Tile *tile) {
    const Loop *loop = &job->problem->loop;
    bool fits = job->kernels->native_on_pairs && tile->count % line_length(TN_BFLOAT16) == 0;
    for (int i = 0; fits && i < loop->operand_count; i++) {
        const Operand *operand = &loop->operands[i];
        fits = !operand->data ||
               (operand->dtype == TN_BFLOAT16 && operand->strides[0] == dtype_size(TN_BFLOAT16));
    }
    return fits;
}

static void map_pairs(const PointwiseJob *job, const Tile *tile) {
    const Pointwise *problem = job->problem;
    const Loop *loop = &problem->loop;
    PairRuns runs = {.count = tile->count / 2};
    for (int i = 0; i < MAX_SCALARS; i++)
        runs.scalars[i] = SCALAR_VALUE(problem->scalars[i]);
    for (TilePiece piece = {0}; piece.row < tile->rows; piece.row++) {
        runs.output = (Bfloat16Pair *)piece_data(loop, 0, tile, piece);
        for (int k = 0; k + 1 < loop->operand_count; k++) {
            const bool is_constant = !loop->operands[k + 1].data;
            runs.inputs[k] =
                (const Bfloat16Pair *)piece_data(loop, is_constant ? 0 : k + 1, tile, piece);
            runs.masks[k] = is_constant ? 0 : 0xffff0000;
            if (is_constant)
                runs.constants[k] = bits_of_float((float)SCALAR_VALUE(problem->constants[k]));
        }
        job->kernels->native_on_pairs(&runs);
    }
}

static void map_tile(const void *context, const Tile *tile) {
    const PointwiseJob *job = context;
    /* Gathering short rows into a run pays only if later runs can use it again. */
    const bool gathers = tile->count <= SHORT_ROW && tile->rows * tile->count > RUN;
    if (!gathers && needs_no_buffers(job))
        map_rows_in_place(job, tile);
    else if (is_value_type(TN_FLOAT32) && !gathers && lies_in_pairs(job, tile))
        map_pairs(job, tile);
    else
        map_pieces(job, tile);
    finish_streaming(job->streams);
}

tn_status cpu_pointwise(Launch *launch, const void *problem) {
    const Pointwise *pointwise = problem;
    const Loop *loop = &pointwise->loop;
    PointwiseJob job = {pointwise, kernels_of_function(pointwise->function), .streams = false};
    if (!job.kernels) return FAIL(TN_ERROR_DTYPE, "the function is not defined on integers");
    if (loop->rank == 1 && loop->count <= RUN && needs_no_buffers(&job)) {
        /* The smallest calls would spend longer on the walk than on their elements. */
        FunctionRuns runs;
        start_runs(&runs, &job);
        runs.output = (Value *)loop->operands[0].data;
        runs.count = loop->count;
        for (int i = 1; i < loop->operand_count; i++)
            runs.inputs[i - 1] = (const Value *)loop->operands[i].data;
        job.kernels->native(&runs);
        return TN_OK;
    }
    job.streams = loop->operands[0].dtype == VALUE_DTYPE && output_streams(loop);
    const bool is_costly = job.kernels->flags & CALLS_MATH;
    walk_in_parallel(launch, loop, is_costly ? GRAIN / 8 : GRAIN, map_tile, &job);
    return TN_OK;
}

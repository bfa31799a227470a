#include "backends/cpu/direct.h"
#include "backends/cpu/elementary.h"
#include "backends/cpu/walk.h"

#ifdef VALUE_FLOAT32
#include "backends/cpu/vector_math.h"
#endif

enum { LINE = CACHE_LINE / sizeof(Value), SHORT_ROW = RUN / 8 };

typedef struct Job {
    const Pointwise *problem;
    bool streams;
} Job;

/* For the inputs that a function lacks. */
static const Value unused[RUN];

/* A run of each operand. */
typedef struct Runs {
    Value *output;
    const Value *inputs[MAX_INPUTS];
    int64_t count;
    bool streams;
} Runs;

#ifdef VALUE_FLOAT32
static void apply_gelu(Runs runs) {
    enum { STEP = IN_STEP * VECTOR_LANES };
    Vector x[IN_STEP];
    int64_t i = 0;
    for (; i + STEP <= runs.count; i += STEP) {
        for (int64_t line = i; line < i + STEP; line += LINE)
            __builtin_prefetch((const char *)(runs.inputs[0] + line) + PREFETCH_BYTES);
        for (int64_t v = 0; v < IN_STEP; v++)
            x[v] = vector_load(runs.inputs[0] + i + v * VECTOR_LANES);
        gelu_in_step(IN_STEP, x);
        for (int64_t v = 0; v < IN_STEP; v++)
            vector_send(VALUE_DTYPE, runs.output, i + v * VECTOR_LANES, runs.streams, x[v]);
    }
    for (; i < runs.count; i += VECTOR_LANES) {
        *x = vector_read(VALUE_DTYPE, runs.inputs[0], i, runs.count - i);
        gelu_in_step(1, x);
        vector_write(VALUE_DTYPE, runs.output, i, runs.count - i, *x);
    }
}
#endif

SPECIALISED Value result_at(PointwiseFunction function, int arity, Runs runs,
                            const Value *elementary, Value alpha, int64_t i) {
    const Value x[MAX_INPUTS] = {runs.inputs[0][i], arity > 1 ? runs.inputs[1][i] : 0,
                                 arity > 2 ? runs.inputs[2][i] : 0};
    return pointwise_finish(function, x, elementary[i], alpha);
}

SPECIALISED void apply(PointwiseFunction function, int arity, Runs runs, Value alpha) {
#ifdef VALUE_FLOAT32
    if (function == POINTWISE_GELU) {
        apply_gelu(runs);
        return;
    }
#endif
    const Value *elementary = runs.inputs[0];
    int64_t i = 0;
#ifndef VALUE_INT64
    RunBuffer buffer;
    if (elementary_of(function) != ELEMENTARY_NONE) {
        if (runs.count <= 0) __builtin_unreachable();
        for (int64_t j = 0; j < runs.count; j++)
            buffer.values[j] = elementary_argument(function, runs.inputs[0][j]);
        elementary_run(elementary_of(function), buffer.values, buffer.values, runs.inputs[1],
                       runs.count);
        elementary = buffer.values;
    }
    /* Only the cheap functions wait for memory. */
    for (; elementary_of(function) == ELEMENTARY_NONE && runs.streams && i < runs.count;
         i += LINE) {
        for (int input = 0; input < arity; input++)
            __builtin_prefetch((const char *)(runs.inputs[input] + i) + PREFETCH_BYTES);
#pragma omp simd
        for (int64_t j = 0; j < LINE; j++)
            buffer.values[j] = result_at(function, arity, runs, elementary, alpha, i + j);
        for (int64_t j = 0; j < LINE; j += VECTOR_LANES)
            vector_send(VALUE_DTYPE, runs.output, i + j, true, vector_load(buffer.values + j));
    }
#endif
    /* An output is an input's very elements, or apart from them. */
#pragma omp simd
    for (int64_t j = i; j < runs.count; j++)
        runs.output[j] = result_at(function, arity, runs, elementary, alpha, j);
}

static void apply_to_runs(const Pointwise *problem, const Runs *runs) {
    const Value alpha = scalar_value(problem->alpha);
#define CASE(name, arity, domain)                                                                  \
    case POINTWISE_##name: apply(POINTWISE_##name, arity, *runs, alpha); break;
    switch (problem->function) { POINTWISE_FUNCTIONS(CASE) }
#undef CASE
}

/* The part of a tile that fills a run: some of one row, or several short rows. */
typedef struct Piece {
    int64_t row, rows, first, count;
} Piece;

static char *piece_data(const Loop *loop, int index, const Tile *tile, Piece piece) {
    const Operand *operand = &loop->operands[index];
    return operand->data + tile->offsets[index] + piece.row * row_stride(operand, tile) +
           piece.first * operand->strides[0];
}

static bool rows_join(const Operand *operand, const Tile *tile, Piece piece) {
    return piece.rows == 1 || row_stride(operand, tile) == piece.count * operand->strides[0];
}

static const Value *read_piece(Value *buffer, const Pointwise *problem, int index, const Tile *tile,
                               Piece piece) {
    const Operand *input = &problem->loop.operands[index];
    if (!input->data) {
        const Value constant = scalar_value(problem->constants[index - 1]);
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
static bool repeats(const Operand *input, const Tile *tile, Piece piece) {
    return (piece.row > 0 || piece.first > 0) && row_stride(input, tile) == 0 &&
           (input->strides[0] == 0 || piece.count == tile->count);
}

/* Whether every operand is a run of Values as it lies, so that no buffer limits the length. */
static inline bool needs_no_buffers(const Pointwise *problem) {
    for (int i = 0; i < problem->loop.operand_count; i++) {
        const Operand *operand = &problem->loop.operands[i];
        if (operand->dtype != VALUE_DTYPE || operand->strides[0] != sizeof(Value)) return false;
    }
    return problem->function != POINTWISE_CONVERT &&
           elementary_of(problem->function) == ELEMENTARY_NONE;
}

static void map_rows_in_place(const Job *job, const Tile *tile) {
    const Loop *loop = &job->problem->loop;
    Runs runs = {.inputs = {unused, unused, unused}, .count = tile->count, .streams = job->streams};
    for (Piece piece = {0}; piece.row < tile->rows; piece.row++) {
        runs.output = (Value *)piece_data(loop, 0, tile, piece);
        for (int i = 1; i < loop->operand_count; i++)
            runs.inputs[i - 1] = (const Value *)piece_data(loop, i, tile, piece);
        apply_to_runs(job->problem, &runs);
    }
}

/* Short rows go through one run together, if the output's follow each other. */
static void map_pieces(const Job *job, const Tile *tile) {
    const Pointwise *problem = job->problem;
    const Operand *operands = problem->loop.operands, *out = operands;
    const bool joins = tile->rows > 1 && tile->count <= SHORT_ROW &&
                       row_stride(out, tile) == tile->count * out->strides[0];
    RunBuffer buffers[MAX_OPERANDS];
    Runs runs = {.inputs = {unused, unused, unused}, .streams = job->streams};
    for (Piece piece = {0}; piece.row < tile->rows; piece.row += piece.rows) {
        piece.rows = joins ? min_i64(RUN / tile->count, tile->rows - piece.row) : 1;
        for (piece.first = 0; piece.first < tile->count; piece.first += RUN) {
            piece.count = min_i64(RUN, tile->count - piece.first);
            runs.count = piece.rows * piece.count;
            for (int i = 1; i < problem->loop.operand_count; i++)
                if (!repeats(&operands[i], tile, piece))
                    runs.inputs[i - 1] = read_piece(buffers[i].values, problem, i, tile, piece);
            char *to = piece_data(&problem->loop, 0, tile, piece);
            const Value *results = runs.inputs[0];
            if (problem->function != POINTWISE_CONVERT) {
                results = runs.output =
                    run_target(buffers[0].values, to, out->dtype, out->strides[0]);
                apply_to_runs(problem, &runs);
            }
            write_run(to, out->dtype, out->strides[0], results, runs.count);
        }
    }
}

static void map_tile(const void *context, const Tile *tile) {
    const Job *job = context;
    /* Gathering short rows into a run pays only if later runs can use it again. */
    const bool gathers = tile->count <= SHORT_ROW && tile->rows * tile->count > RUN;
    if (!gathers && needs_no_buffers(job->problem))
        map_rows_in_place(job, tile);
    else
        map_pieces(job, tile);
    finish_streaming(job->streams);
}

tn_status cpu_pointwise(Launch *launch, const void *problem) {
    const Pointwise *pointwise = problem;
    const Loop *loop = &pointwise->loop;
    launch->kernel = "pointwise";
    if (loop->rank == 1 && loop->count <= RUN && needs_no_buffers(pointwise)) {
        /* The smallest calls would spend longer on the walk than on their elements. */
        Runs runs = {(Value *)loop->operands[0].data, {unused, unused, unused}, loop->count, false};
        for (int i = 1; i < loop->operand_count; i++)
            runs.inputs[i - 1] = (const Value *)loop->operands[i].data;
        apply_to_runs(pointwise, &runs);
        return TN_OK;
    }
    const Job job = {problem, loop->operands[0].dtype == VALUE_DTYPE && output_streams(loop)};
    const bool is_costly = elementary_of(pointwise->function) != ELEMENTARY_NONE;
    walk_in_parallel(launch, loop, is_costly ? GRAIN / 8 : GRAIN, map_tile, &job);
    return TN_OK;
}

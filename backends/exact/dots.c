/* An item is a tile of dots, so that a factor is read once for many of them. */
#include "backends/exact/dots.h"

#include "backends/exact/work.h"

enum { TILE = 32 };

typedef struct Workspace {
    Factors rows[TILE], columns[TILE];
    Sum sums[TILE * TILE];
} Workspace;

typedef struct Job {
    Dots dots;
    int64_t tiles_down, tiles_across;
    Workspace *workspaces; /* one per worker */
} Job;

typedef struct Range {
    int64_t first, count;
} Range;

static Range piece_of(int64_t total, int64_t size, int64_t index) {
    return (Range){index * size, min_i64(size, total - index * size)};
}

static void read_lines(Factors *factors, ReadFactor *read, const void *problem, int64_t batch,
                       Range lines, Range steps) {
    for (int64_t i = 0; i < lines.count; i++) {
        factors[i].count = steps.count;
        for (int64_t k = 0; k < steps.count; k++)
            factors[i].at[k] = read(problem, batch, lines.first + i, steps.first + k);
        level_factors(&factors[i]);
    }
}

static void sum_tile(Workspace *space, const Dots *dots, int64_t batch, Range rows, Range columns) {
    for (int64_t i = 0; i < rows.count * columns.count; i++)
        sum_start(&space->sums[i]);
    for (int64_t stretch = 0; stretch < ceil_div(dots->length, MAX_FACTORS); stretch++) {
        if (poll_interrupt()) return;
        const Range steps = piece_of(dots->length, MAX_FACTORS, stretch);
        read_lines(space->rows, dots->read_row, dots->problem, batch, rows, steps);
        read_lines(space->columns, dots->read_column, dots->problem, batch, columns, steps);
        for (int64_t i = 0; i < rows.count; i++)
            for (int64_t j = 0; j < columns.count; j++)
                sum_add_dot(&space->sums[i * columns.count + j], &space->rows[i],
                            &space->columns[j]);
    }
}

static void compute_tile(const void *context, int64_t tile, int worker) {
    const Job *job = context;
    const Dots *dots = &job->dots;
    Workspace *space = &job->workspaces[worker];
    const int64_t batch = tile / job->tiles_across / job->tiles_down;
    const Range rows = piece_of(dots->rows, TILE, tile / job->tiles_across % job->tiles_down),
                columns = piece_of(dots->columns, TILE, tile % job->tiles_across);
    sum_tile(space, dots, batch, rows, columns);
    RealSlot *mark = reals_mark();
    for (int64_t i = 0; i < rows.count; i++) {
        for (int64_t j = 0; j < columns.count; j++) {
            dots->write(dots->problem, batch, rows.first + i, columns.first + j,
                        sum_total(&space->sums[i * columns.count + j]));
            reals_release(mark);
        }
    }
}

tn_status run_dots(Launch *launch, const char *kernel, Dots dots) {
    Job job = {dots, ceil_div(dots.rows, TILE), .tiles_across = ceil_div(dots.columns, TILE)};
    const int64_t tiles = dots.batch * job.tiles_down * job.tiles_across;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        min_i64(launch->threads, tiles) * (int64_t)sizeof(Workspace)));
    job.workspaces = memory;
    return run_work(launch, (Work){kernel, tiles, TILE * dots.length, compute_tile, &job});
}

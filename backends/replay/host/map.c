/* Cuts a map into runs, and reads each input no more often than it changes. */
#include "backends/replay/map.h"
#include "backends/cpu/pointwise/function_kernels.h"
#include "backends/replay/element_value.h"
#include "backends/replay/host/executor.h"
#include "runtime/parallel.h"

/* Below this, filling runs with repeated values beats taking each plane apart. */
enum { SHORTEST_PLANE = 32 };

typedef struct MapJob {
    const Map *map;
    const FunctionLoops *kernels;
    int64_t plane; /* the positions that share a value of some inputs, or 0 */
    int64_t run;
    bool streams;
} MapJob;

static bool is_one_value(const Elements *input) {
    return !input->data || element_count(input) == 1;
}

static bool is_by_plane(const Elements *input, int64_t plane) {
    return input->rank > 1 && input->strides[0] == 0 && input->sizes[0] == plane;
}

static Elements one_per_plane(const Elements *input) {
    Elements planes = *input;
    planes.rank--;
    memcpy(planes.sizes, input->sizes + 1, (size_t)planes.rank * sizeof *planes.sizes);
    memcpy(planes.strides, input->strides + 1, (size_t)planes.rank * sizeof *planes.strides);
    return planes;
}

/* An input's values for the present run. */
typedef struct Reading {
    enum { ONE_VALUE, BY_PLANE, BY_ELEMENT } kind;
    const Value *values;
    _Alignas(CACHE_LINE) Value line[LINE];
    RunBuffer buffer;
} Reading;

static void fill_line(Reading *reading, Value x) {
    for (int64_t i = 0; i < LINE; i++)
        reading->line[i] = x;
}

static void start_reading(Reading *reading, const MapJob *job, const Elements *input) {
    reading->kind = is_one_value(input)              ? ONE_VALUE
                    : is_by_plane(input, job->plane) ? BY_PLANE
                                                     : BY_ELEMENT;
    reading->values = NULL;
    if (reading->kind == ONE_VALUE) fill_line(reading, element_at(input, 0));
}

static void read_next(Reading *reading, const MapJob *job, const Elements *input, int64_t at,
                      int64_t count) {
    Value *buffer = reading->buffer.values;
    if (reading->kind == BY_PLANE) {
        const Elements planes = one_per_plane(input);
        const int64_t first = at / job->plane, end = ceil_div(at + count, job->plane);
        reading->values = read_elements(buffer, &planes, planes.data, first, end - first);
    } else if (reading->kind == BY_ELEMENT) {
        const int64_t period = element_count(input);
        const bool is_still_right = reading->values && period <= RUN && job->run % period == 0;
        if (!is_still_right) reading->values = read_elements(buffer, input, input->data, at, count);
    }
}

static void apply_by_planes(const MapJob *job, Value *output, bool streams, Reading *readings,
                            int64_t at, int64_t count) {
    FunctionRuns runs = {0};
    int64_t end = job->plane ? job->plane - at % job->plane : count;
    for (int64_t done = 0, plane = 0; done < count; done = end, end += job->plane, plane++) {
        for (int k = 0; k < job->map->input_count; k++) {
            Reading *reading = &readings[k];
            if (reading->kind == BY_PLANE) fill_line(reading, reading->values[plane]);
            runs.inputs[k] = reading->kind == BY_ELEMENT ? reading->values + done : reading->line;
            runs.steps[k] = reading->kind == BY_ELEMENT ? LINE : 0;
        }
        runs.output = output + done;
        runs.count = min_i64(end, count) - done;
        runs.streams = streams && (uintptr_t)runs.output % CACHE_LINE == 0;
        job->kernels->planned(&runs, job->map->fused, job->map->math);
    }
}

static void map_range(const void *context, int64_t task, int worker) {
    (void)worker;
    const MapJob *job = context;
    const Map *map = job->map;
    const Elements *output = &map->output;
    const int64_t begin = map->begin + task * GRAIN, end = min_i64(begin + GRAIN, map->end);
    Reading readings[MAX_ARGUMENTS];
    RunBuffer results;
    for (int k = 0; k < map->input_count; k++)
        start_reading(&readings[k], job, &map->inputs[k]);
    for (int64_t at = begin; at < end; at += job->run) {
        const int64_t count = min_i64(job->run, end - at);
        for (int k = 0; k < map->input_count; k++)
            read_next(&readings[k], job, &map->inputs[k], at, count);
        const bool in_place = output->dtype == VALUE_DTYPE && lie_dense(output, at, count);
        Value *target =
            in_place ? (Value *)(output->data + element_offset(output, at)) : results.values;
        apply_by_planes(job, target, in_place && job->streams, readings, at, count);
        if (!in_place) write_elements(output, at, target, count);
    }
    finish_streaming(job->streams);
}

static MapJob plan_job(const Map *map) {
    MapJob job = {map, kernels_of_function(map->function), .run = RUN};
    bool overwrites = false; /* then the output's lines are in cache already */
    for (const Elements *input = map->inputs; input < map->inputs + map->input_count; input++) {
        const int64_t length = input->sizes[0], period = element_count(input);
        if (length >= SHORTEST_PLANE && is_by_plane(input, length))
            job.plane = length;
        else if (period > 1 && period <= RUN) /* runs of whole periods are all alike */
            job.run = round_down(RUN, period);
        overwrites |= input->data == map->output.data;
    }
    const int64_t size = sizeof(Value), stretch = job.plane ? job.plane : map->output.sizes[0];
    job.streams = !overwrites && job.run % LINE == 0 &&
                  suits_streaming(map->output.data, (map->end - map->begin) * size, stretch * size);
    return job;
}

tn_status host_map(Launch *launch, const void *problem) {
    const MapJob job = plan_job(problem);
    parallel_for(launch->threads, ceil_div(job.map->end - job.map->begin, GRAIN), map_range, &job);
    return TN_OK;
}

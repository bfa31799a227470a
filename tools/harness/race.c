#include "tools/harness/race.h"

#include "tools/harness/plain_work.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_ROUNDS = 5, USUAL_ROUNDS = 10, READINGS = 3 };
/* Saved runs hold the times of the gauges, so their work must stay the same in later versions. */
enum { GAUGE_ROUNDS = 300000 };

/* What is collected for one contender. A turn's time is the median of its calls'. */
typedef struct Lane {
    Samples calls;
    Samples turns[CLOCK_COUNT], gauges[CLOCK_COUNT][GAUGE_COUNT];
} Lane;

static bool run_memory_gauge(Harness *harness, const void *hardware) {
    return copy_uncached(harness, *(const Hardware *)hardware,
                         MEMORY_GAUGE_BYTES / (2 * sizeof(float)));
}

/* The plainest loop is the same work whichever kernels the rows run. It grows with the threads, so
 * that starting them takes a small part of its time. */
static bool run_arithmetic_gauge(Harness *harness, const void *hardware) {
    const int threads = ((const Hardware *)hardware)->threads;
    return plain_arithmetic(harness, threads, peak_loop("scalar"),
                            GAUGE_ROUNDS * ((threads + 3) / 4));
}

static bool read_gauges(Harness *harness, Lane *lane, Hardware hardware) {
    const Task tasks[GAUGE_COUNT] = {[MEMORY_GAUGE] = {run_memory_gauge, &hardware},
                                     [ARITHMETIC_GAUGE] = {run_arithmetic_gauge, &hardware}};
    for (int i = 0; i < READINGS * GAUGE_COUNT; i++) {
        const Gauge gauge = (Gauge)(i % GAUGE_COUNT);
        if (gauge == ARITHMETIC_GAUGE && is_gpu(hardware)) continue;
        /* The first copy allocates. On a GPU, one also has to hide the launch of the next. */
        const bool needs_lead =
            is_gpu(hardware) || lane->gauges[WALL_CLOCK][MEMORY_GAUGE].count == 0;
        double seconds, cpu_seconds;
        if ((needs_lead && !run_memory_gauge(harness, &hardware)) ||
            !time_once(harness, &seconds, &cpu_seconds, hardware.device, tasks[gauge]) ||
            !add_sample(harness, &lane->gauges[WALL_CLOCK][gauge], seconds))
            return false;
        /* Each thread does all of the arithmetic, whereas they share the copy. */
        if (gauge == ARITHMETIC_GAUGE) cpu_seconds /= hardware.threads;
        if (!is_gpu(hardware) && cpu_seconds > 0 &&
            !add_sample(harness, &lane->gauges[CPU_CLOCK][gauge], cpu_seconds))
            return false;
    }
    return true;
}

static int count_rounds(const Harness *harness) {
    return harness->rounds ? harness->rounds : USUAL_ROUNDS;
}

Sampling turn_on(const Harness *harness, Hardware hardware) {
    return (Sampling){hardware.device, harness->cold, harness->seconds / count_rounds(harness)};
}

static bool run_turn(Harness *harness, Lane *lane, const Contender *contender) {
    const int before = lane->calls.count;
    const Sampling sampling = turn_on(harness, contender->hardware);
    double cpu_seconds = (double)NAN;
    if (contender->take_own_turn) {
        if (!contender->take_own_turn(harness, &lane->calls, contender->task.job)) return false;
    } else if ((sampling.seconds > 0 && !read_gauges(harness, lane, contender->hardware)) ||
               !take_turn(harness, &lane->calls, &cpu_seconds, sampling, contender->task)) {
        return false;
    }
    if (lane->calls.count == before) return give_up(harness, "a turn gave no time");
    const Samples turn = {lane->calls.seconds + before, .count = lane->calls.count - before};
    return add_sample(harness, &lane->turns[WALL_CLOCK], quantile(turn, 0.5)) &&
           (isnan(cpu_seconds) || add_sample(harness, &lane->turns[CPU_CLOCK], cpu_seconds));
}

/* Slow calls overrun their turns, and so get fewer. */
static bool is_time_spent(const Harness *harness, const Lane *lanes, int count) {
    double spent = 0;
    for (const Lane *lane = lanes; lane < lanes + count; lane++)
        for (int i = 0; i < lane->turns[WALL_CLOCK].count; i++)
            spent += lane->turns[WALL_CLOCK].seconds[i];
    return spent >= count * harness->seconds;
}

static bool run_rounds(Harness *harness, Lane *lanes, const Contender *contenders, int count) {
    for (int round = 0; round < count_rounds(harness); round++) {
        if (!harness->rounds && round >= FEWEST_ROUNDS && is_time_spent(harness, lanes, count))
            break;
        for (int i = 0; i < count; i++)
            if (!run_turn(harness, &lanes[i], &contenders[i])) return false;
    }
    return true;
}

static Range range_of(Samples samples, double low_share) {
    return (Range){quantile(samples, low_share), quantile(samples, 0.5)};
}

static bool fill_row(Harness *harness, const Contender *contender, const Lane *lane) {
    Row *row = contender->row;
    const Hardware hardware = contender->hardware;
    const tn_device_info *info;
    if (!went_well(harness, tn_device_describe(&info, hardware.device))) return false;
    row->hardware = printable(info->model);
    if (!is_gpu(hardware))
        label_append(&row->hardware, ", %d thread%s", hardware.threads,
                     hardware.threads == 1 ? "" : "s");
    row->cache = printable(harness->cold ? "cold" : "warm");
    row->samples = lane->calls.count;
    row->seconds = quantile(lane->calls, 0.5);
    row->spread = (quantile(lane->calls, 0.75) - quantile(lane->calls, 0.25)) / row->seconds;
    for (Clock clock = 0; clock < CLOCK_COUNT; clock++) {
        row->readings[clock].turns = range_of(lane->turns[clock], 0);
        for (Gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
            row->readings[clock].gauges[gauge] = range_of(lane->gauges[clock][gauge], 0.1);
    }
    return true;
}

static void clear_lane(Lane *lane) {
    free(lane->calls.seconds);
    for (Clock clock = 0; clock < CLOCK_COUNT; clock++) {
        free(lane->turns[clock].seconds);
        for (Gauge gauge = 0; gauge < GAUGE_COUNT; gauge++)
            free(lane->gauges[clock][gauge].seconds);
    }
}

bool race(Harness *harness, const Contender *contenders, int count) {
    if (count == 0) return true;
    Lane *lanes = calloc((size_t)count, sizeof *lanes);
    if (!lanes) return give_up(harness, "out of memory");
    bool fine = run_rounds(harness, lanes, contenders, count);
    for (int i = 0; i < count; i++) {
        fine = fine && fill_row(harness, &contenders[i], &lanes[i]);
        clear_lane(&lanes[i]);
    }
    free(lanes);
    return fine;
}

#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/sum.h"
#include "backends/exact/work.h"
#include "ops/pool/problem.h"

/* The inputs that a window reaches over along one axis, and how many an average counts. */
typedef struct PoolExtent {
    int64_t begin, end, counted;
} PoolExtent;

static PoolExtent extent_of(const Pool *pool, int axis, int64_t output) {
    const int64_t inputs = axis_size(&pool->input, axis), outputs = axis_size(&pool->output, axis);
    if (pool->is_adaptive) {
        const int64_t begin = output * inputs / outputs,
                      end = ceil_div((output + 1) * inputs, outputs);
        return (PoolExtent){begin, end, end - begin};
    }
    const Window *window = &pool->windows[axis];
    const int64_t padded_begin = window_input(window, output, 0),
                  padded_end =
                      min_i64(padded_begin + window_reach(window), inputs + window->padding);
    const int64_t begin = max_i64(padded_begin, 0), end = min_i64(padded_end, inputs);
    return (PoolExtent){begin, end,
                        pool->count_include_pad ? padded_end - padded_begin : end - begin};
}

static int64_t divisor_of(const Pool *pool, Voxel output) {
    if (pool->divisor_override) return pool->divisor_override;
    return extent_of(pool, AXIS_Z, output.z).counted * extent_of(pool, AXIS_Y, output.y).counted *
           extent_of(pool, AXIS_X, output.x).counted;
}

static char *address_of(const FeatureMap *map, tn_dtype dtype, Voxel at) {
    return voxel_address(map, dtype, at.sample, at.channel, at.z, at.y, at.x);
}

static void average_window(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pool *pool = problem;
    const Voxel output = voxel_at(&pool->output, pool->channels_last, position);
    const PoolExtent planes = extent_of(pool, AXIS_Z, output.z),
                     rows = extent_of(pool, AXIS_Y, output.y),
                     columns = extent_of(pool, AXIS_X, output.x);
    Sum sum;
    sum_start(&sum);
    Voxel at = output;
    for (at.z = planes.begin; at.z < planes.end; at.z++)
        for (at.y = rows.begin; at.y < rows.end; at.y++)
            for (at.x = columns.begin; at.x < columns.end; at.x++)
                sum_add(&sum, load(address_of(&pool->input, pool->dtype, at), pool->dtype, 0));
    store(pool->output.data, pool->dtype, position,
          quotient(sum_total(&sum), whole(divisor_of(pool, output))));
}

/* The first output whose window begins beyond an input, or with `by_end`, ends beyond it. */
static int64_t first_beyond(const Pool *pool, int axis, int64_t input, bool by_end) {
    int64_t low = 0, high = axis_size(&pool->output, axis);
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        const PoolExtent extent = extent_of(pool, axis, middle);
        if ((by_end ? extent.end : extent.begin) > input)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Calls `visit` for each output whose window reaches over the input. */
static void visit_windows(const Pool *pool, Voxel input, void (*visit)(void *state, Voxel output),
                          void *state) {
    const int64_t coordinates[] = {input.z, input.y, input.x};
    int64_t begin[SPATIAL_AXES], end[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        begin[axis] = first_beyond(pool, axis, coordinates[axis], true);
        end[axis] = first_beyond(pool, axis, coordinates[axis], false);
    }
    Voxel at = input;
    for (at.z = begin[AXIS_Z]; at.z < end[AXIS_Z]; at.z++)
        for (at.y = begin[AXIS_Y]; at.y < end[AXIS_Y]; at.y++)
            for (at.x = begin[AXIS_X]; at.x < end[AXIS_X]; at.x++)
                visit(state, at);
}

/* An input's gradient is `others` + sum / denominator. Windows of different counts share a
 * denominator, which keeps the sum exact. A window that would make the denominator outgrow a
 * double's digits adds its quotient to `others` instead, with WORKING_BITS. */
typedef struct Gradient {
    const Pool *pool;
    Voxel input;
    int64_t denominator;
    Real others;
    Sum sum;
} Gradient;

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        const int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

static void widen_denominator(void *state, Voxel output) {
    Gradient *gradient = state;
    const int64_t divisor = divisor_of(gradient->pool, output),
                  factor = divisor / greatest_common_divisor(gradient->denominator, divisor);
    if (factor <= (INT64_C(1) << 53) / gradient->denominator) gradient->denominator *= factor;
}

static void add_share(void *state, Voxel output) {
    Gradient *gradient = state;
    const Pool *pool = gradient->pool;
    const double term = load(address_of(&pool->output, pool->dtype, output), pool->dtype, 0);
    const int64_t divisor = divisor_of(pool, output);
    if (divisor == gradient->denominator) {
        sum_add(&gradient->sum, term);
    } else if (gradient->denominator % divisor == 0) {
        const int64_t factor = gradient->denominator / divisor;
        sum_add_product(&gradient->sum, term, (double)factor);
    } else {
        gradient->others =
            replace(gradient->others, add(gradient->others, quotient(real(term), whole(divisor))));
    }
}

static void add_if_chosen(void *state, Voxel output) {
    Gradient *gradient = state;
    const Pool *pool = gradient->pool;
    const Voxel at = gradient->input;
    if (*(const int64_t *)address_of(&pool->indices, TN_INT64, output) ==
        (at.z * pool->input.height + at.y) * pool->input.width + at.x)
        sum_add(&gradient->sum,
                load(address_of(&pool->output, pool->dtype, output), pool->dtype, 0));
}

static void add_tap(void *state, Voxel output) {
    Gradient *gradient = state;
    const Pool *pool = gradient->pool;
    const Window *down = &pool->windows[AXIS_Y], *across = &pool->windows[AXIS_X];
    const int64_t y = gradient->input.y - window_input(down, output.y, 0),
                  x = gradient->input.x - window_input(across, output.x, 0);
    if (y % down->dilation != 0 || x % across->dilation != 0) return;
    const int64_t tap = y / down->dilation * across->size + x / across->dilation;
    sum_add(&gradient->sum, load(address_of(&pool->output, pool->dtype, output), pool->dtype,
                                 tap * pool->tap_stride));
}

static void gather_gradient(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pool *pool = problem;
    const FeatureMap *input = &pool->input;
    const Voxel at = voxel_at(input, pool->channels_last, position);
    Gradient gradient; /* clearing all the sum's bins would take longer than the rest */
    gradient.pool = pool;
    gradient.input = at;
    gradient.denominator = pool->divisor_override ? pool->divisor_override : 1;
    gradient.others = real(0);
    sum_start(&gradient.sum);
    switch (pool->function) {
    case POOL_MAX: visit_windows(pool, at, add_if_chosen, &gradient); break;
    case POOL_FOLD: visit_windows(pool, at, add_tap, &gradient); break;
    case POOL_AVERAGE:
        if (!pool->divisor_override) visit_windows(pool, at, widen_denominator, &gradient);
        visit_windows(pool, at, add_share, &gradient);
        break;
    }
    store(input->data, pool->dtype, position,
          add(gradient.others, quotient(sum_total(&gradient.sum), whole(gradient.denominator))));
}

tn_status exact_pool(Launch *launch, const void *problem) {
    const Pool *pool = problem;
    const int64_t inputs = feature_count(&pool->input), outputs = feature_count(&pool->output);
    if (pool->is_backward)
        return run_work(launch,
                        (Work){"pool", inputs, ceil_div(outputs, inputs), gather_gradient, pool});
    if (pool->function == POOL_MAX) return borrow_cpu_kernel(launch, FAMILY_POOL, TN_FLOAT64, pool);
    return run_work(launch, (Work){"pool", outputs, inputs / outputs, average_window, pool});
}

/* From a pooling op's arguments to its problem. */
#include "ops/pool/pool.h"

#include "dispatch/promotion.h"
#include "ops/conv/geometry.h"

#include <tenon/pooling.h>

/* PyTorch pools a sequence as an image of one row. */
static bool resembles_channels_last(View view, int rank) {
    if (!has_batch_dim(&view, rank)) return false;
    if (rank == 1) view_insert_dim(&view, 2);
    return view_format(&view) == TN_CHANNELS_LAST;
}

/* Of PyTorch's 3-D pools, only the sliding maximum keeps that format. */
static bool keeps_channels_last(const Pool *pool, const View *input) {
    return resembles_channels_last(*input, pool->spatial_rank) &&
           (pool->spatial_rank < 3 || (pool->function == POOL_MAX && !pool->is_adaptive));
}

static tn_status give_result(Call *call, View *view, int index, const Pool *pool,
                             const Shape *shape, tn_dtype dtype) {
    const DimOrder order =
        format_order(shape->rank, pool->channels_last ? TN_CHANNELS_LAST : TN_CONTIGUOUS);
    return call_result(call, view, index, (ResultSpec){shape, dtype, order, NEEDS_DENSE});
}

static tn_status launch_pool(const Call *call, const Pool *pool) {
    const bool only_selects = pool->function == POOL_MAX && !pool->is_backward;
    return call_kernel(call, FAMILY_POOL,
                       only_selects ? value_type(pool->dtype)
                                    : accumulator_type(pool->dtype, call->device, call->settings),
                       pool);
}

static tn_status run_forward(Call *call, Pool *pool, const View *input, const Shape *shape) {
    const int rank = pool->spatial_rank;
    View output, indices;
    TRY(give_result(call, &output, 0, pool, shape, pool->dtype));
    if (call->op->info.result_count > 1) {
        TRY(give_result(call, &indices, 1, pool, shape, TN_INT64));
        pool->indices = feature_map_of(&indices, rank);
    }
    if (view_numel(&output) == 0) return TN_OK;
    pool->input = feature_map_of(input, rank);
    pool->output = feature_map_of(&output, rank);
    pool->source_channels_last = resembles_channels_last(*input, rank);
    if (pool->function == POOL_AVERAGE && pool->is_adaptive && spatial_size(&pool->output) == 1) {
        static const int64_t dims[SPATIAL_AXES] = {-3, -2, -1};
        tn_tensor *means = AS_TENSOR(output); /* a reduction shares a large plane among threads */
        return tn_mean(call->context, &means, AS_TENSOR(*input),
                       (tn_ints){dims + SPATIAL_AXES - rank, rank}, true, TN_NO_DTYPE);
    }
    return launch_pool(call, pool);
}

static tn_status run_backward(Call *call, Pool *pool, const PoolArgs *args, const Shape *shape) {
    const int rank = pool->spatial_rank;
    const View *grad_output = &args->grad_output->view;
    TRY(check_alike(grad_output, "grad_output", &(View){.dtype = pool->dtype, .shape = *shape},
                    "the output"));
    if (args->indices) {
        TRY(check_alike(&args->indices->view, "indices",
                        &(View){.dtype = TN_INT64, .shape = *shape}, "what the output calls for"));
        pool->indices = feature_map_of(&args->indices->view, rank);
    }
    View grad_input;
    TRY(give_result(call, &grad_input, 0, pool, &args->input->view.shape, pool->dtype));
    if (view_numel(&grad_input) == 0) return TN_OK;
    pool->input = feature_map_of(&grad_input, rank);
    pool->output = feature_map_of(grad_output, rank);
    pool->source_channels_last = resembles_channels_last(*grad_output, rank);
    return launch_pool(call, pool);
}

static tn_status run_pool(Call *call, Pool *pool, const PoolArgs *args,
                          const int64_t counts[SPATIAL_AXES]) {
    const View *input = &args->input->view;
    const int rank = pool->spatial_rank;
    pool->is_backward = args->grad_output != NULL;
    pool->dtype = input->dtype;
    pool->channels_last = keeps_channels_last(pool, input);
    if (pool->function != POOL_MAX || pool->is_backward) TRY(require_floating(input->dtype));
    const Shape shape = feature_map_shape(input, rank, channel_count(input, rank), counts);
    return pool->is_backward ? run_backward(call, pool, args, &shape)
                             : run_forward(call, pool, input, &shape);
}

static tn_status check_windows(const Pool *pool, const PoolArgs *args) {
    const View *input = &args->input->view;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const Window *window = &pool->windows[axis];
        if (window->padding > window->size / 2)
            return FAIL(TN_ERROR_ARGUMENT, "padding %s is over half of kernel_size %s",
                        ints_text(args->padding).chars, ints_text(args->kernel_size).chars);
        if (pool->function == POOL_AVERAGE && pool->spatial_rank == 3 &&
            window->size > size_from_end(input, SPATIAL_AXES - axis))
            return FAIL(TN_ERROR_SHAPE, "kernel_size %s is larger than the input %s",
                        ints_text(args->kernel_size).chars, view_text(input).chars);
    }
    return TN_OK;
}

tn_status pool_sliding(Call *call, const PoolArgs *args, PoolFunction function) {
    const int rank = call->op->spatial_rank;
    Pool pool = {function, .spatial_rank = rank, .count_include_pad = args->count_include_pad,
                 .divisor_override = args->divisor_override};
    int64_t counts[SPATIAL_AXES];
    TRY(require_feature_map(&args->input->view, rank, "input"));
    TRY(read_windows(
        pool.windows, rank,
        (WindowLists){args->kernel_size, args->stride, args->padding, args->dilation, true}));
    TRY(check_windows(&pool, args));
    TRY(count_windows(counts, rank, pool.windows, &args->input->view, args->ceil_mode));
    return run_pool(call, &pool, args, counts);
}

static tn_status read_output_size(int64_t counts[SPATIAL_AXES], int rank, const PoolArgs *args) {
    tn_ints list = args->output_size;
    int64_t sizes[SPATIAL_AXES];
    if (list.count == rank) {
        for (int i = 0; i < rank; i++)
            sizes[i] = list.values[i] == TN_INPUT_SIZE ? size_from_end(&args->input->view, rank - i)
                                                       : list.values[i];
        list.values = sizes;
    }
    return read_per_axis(counts, rank, list, "output_size", 0, NULL);
}

tn_status pool_adaptively(Call *call, const PoolArgs *args, PoolFunction function) {
    const int rank = call->op->spatial_rank;
    int64_t counts[SPATIAL_AXES] = {1, 1, 1};
    TRY(require_feature_map(&args->input->view, rank, "input"));
    if (args->grad_output) {
        TRY(require_feature_map(&args->grad_output->view, rank, "grad_output"));
        for (int from_end = 1; from_end <= rank; from_end++)
            counts[SPATIAL_AXES - from_end] = size_from_end(&args->grad_output->view, from_end);
    } else {
        TRY(read_output_size(counts, rank, args));
    }
    return run_pool(call, &(Pool){function, .is_adaptive = true, .spatial_rank = rank}, args,
                    counts);
}

tn_cost cost_of_gradient(const FinishedCall *call) {
    tn_cost cost = cost_of_one_pass(call);
    cost.bytes -= bytes_in(((const PoolArgs *)call->arguments)->input);
    return cost;
}

const tn_workload_shape_info sequences_shape = {
    "NxCxL", 3, {(const int64_t[]){64, 64, 4096}, 3}, {(const int64_t[]){128, 256, 4096}, 3}};

const tn_workload_shape_info volumes_shape = {
    "NxCxDxSIDE", 4, {(const int64_t[]){8, 32, 16, 64}, 4}, {(const int64_t[]){16, 64, 16, 64}, 4}};

/* Windows of 3 with a stride of 2, a padding of 1 and ceil_mode make OUT = IN / 2 + 1. */
const tn_workload_shape_info pooled_images_shape = {"NxCxOUTxIN",
                                                    4,
                                                    {(const int64_t[]){64, 64, 33, 64}, 4},
                                                    {(const int64_t[]){128, 64, 57, 112}, 4}};

const tn_workload_shape_info pooled_volumes_shape = {
    "NxCxOUTxIN", 4, {(const int64_t[]){8, 32, 17, 32}, 4}, {(const int64_t[]){16, 64, 21, 40}, 4}};

#define OVERLAPPING FIXED("kernel_size", "3"), FIXED("stride", "2")

const tn_workload_info sliding_workloads[SPATIAL_AXES] = {
    {&sequences_shape, ARGUMENTS(SIZED("input", "*", NORMAL), OVERLAPPING)},
    {&images_shape, ARGUMENTS(SIZED("input", "*", NORMAL), OVERLAPPING)},
    {&volumes_shape, ARGUMENTS(SIZED("input", "abcdd", NORMAL), OVERLAPPING)},
};

/* Many of the indices lie outside their windows, and some outside the input. */
static void put_gradient(const Sampler *s, Shape planes, Shape image, Shape result) {
    put_floats(s, "grad_output", joined_shape(planes, result));
    if (has_param(s, "indices"))
        put_between(s, "indices", joined_shape(planes, result), TN_INT64, -1,
                    (double)shape_numel(&image));
}

void draw_sliding_pool(const Sampler *s) {
    const SampleWindows windows = put_windows(s, s->op->spatial_rank);
    const Shape planes = sample_shape(s, 1, 2, 20);
    const bool is_backward = has_param(s, "grad_output");
    put_typed(s, "input", joined_shape(planes, windows.image),
              is_backward ? s->dtype : sample_dtype(s));
    put_list(s, "kernel_size", windows.window.sizes, windows.window.rank);
    if (is_backward) {
        put_text(s, "ceil_mode", "false");
        put_gradient(s, planes, windows.image, windows.result);
    } else {
        put_flag(s, "ceil_mode");
    }
    if (has_param(s, "count_include_pad")) put_flag(s, "count_include_pad");
    if (has_param(s, "divisor_override") && sample_one_in(s, 4))
        put_text(s, "divisor_override", "3");
}

void draw_adaptive_pool(const Sampler *s) {
    const int rank = s->op->spatial_rank;
    const Shape planes = sample_shape(s, 1, 2, 20), image = sample_shape(s, rank, rank, 80),
                result = sample_one_in(s, 3) ? (Shape){rank, {1, 1, 1}}
                                             : sample_shape(s, rank, rank, 30);
    put_floats(s, "input", joined_shape(planes, image));
    if (has_param(s, "grad_output"))
        put_gradient(s, planes, image, result);
    else
        put_list(s, "output_size", result.sizes, rank);
}

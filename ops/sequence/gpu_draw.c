/* How PyTorch launches its kernels for random numbers: distribution_nullary_kernel, in ATen's
 * native/cuda/DistributionTemplates.h, and dropout_cuda, in native/cuda/Dropout.cu. */
#include "ops/sequence/gpu_draw.h"

#include "dispatch/iterator.h"
#include "dispatch/occupancy.h"
#include "dispatch/op.h"

#include <inttypes.h>
#include <math.h>
#include <tenon/gpu_draw.h>

enum { BLOCK_THREADS = 256, WORDS_PER_CALL = 4 };

typedef struct DrawArgs {
    tn_device device;
    const tn_device_info *gpu;
    const View *tensor;
    const tn_gpu_draw *draw;
    tn_gpu_generator *generator;
} DrawArgs;

/* The largest number that random_() gives. A float holds every integer up to it. */
static uint64_t largest_random(tn_dtype dtype) {
    const int bits = tn_dtype_describe(dtype)->mantissa_bits;
    return is_floating(dtype) ? UINT64_C(2) << bits : UINT64_MAX >> (64 - bits);
}

/* A float is below x just if it is below this. */
static float rounded_up(double x) {
    return (double)(float)x < x ? nextafterf((float)x, INFINITY) : (float)x;
}

static tn_status use_real_transform(GpuDraw *kernel, Transform transform) {
    kernel->transform = transform;
    return require_floating(kernel->sequence.dtype);
}

static tn_status choose_kernel(GpuDraw *kernel, const tn_gpu_draw *draw, const View *tensor) {
    const tn_dtype dtype = tensor->dtype;
    *kernel = (GpuDraw){{SERIES_GPU_DRAW, .dtype = dtype},
                        TRANSFORM_INTEGER,
                        draw->a,
                        draw->b,
                        .lanes = dtype == TN_FLOAT64 ? 2 : 4};
    switch (draw->distribution) {
    case TN_DRAW_UNIFORM: return use_real_transform(kernel, TRANSFORM_UNIFORM);
    case TN_DRAW_NORMAL: return use_real_transform(kernel, TRANSFORM_NORMAL);
    case TN_DRAW_LOG_NORMAL: return use_real_transform(kernel, TRANSFORM_LOG_NORMAL);
    case TN_DRAW_EXPONENTIAL: return use_real_transform(kernel, TRANSFORM_EXPONENTIAL);
    case TN_DRAW_BERNOULLI: kernel->transform = TRANSFORM_BERNOULLI; return TN_OK;
    case TN_DRAW_RANDOM:
        kernel->span = largest_random(dtype);
        kernel->lanes = dtype_size(dtype) == 8 ? 2 : 4;
        return TN_OK;
    case TN_DRAW_RANDOM_FROM_TO:
        if (draw->high < draw->low)
            return FAIL(TN_ERROR_ARGUMENT, "'high' is %" PRId64 ", which is below 'low', %" PRId64,
                        draw->high, draw->low);
        kernel->span = (uint64_t)draw->high - (uint64_t)draw->low;
        kernel->low = kernel->span == UINT64_MAX ? 0 : draw->low; /* which takes the bits as is */
        kernel->lanes = kernel->span >= (1 << 28) - 1 ? 2 : 4;
        return TN_OK;
    case TN_DRAW_DROPOUT_MASK: {
        const int width = draw->vector_width;
        if (dtype != TN_BOOL)
            return FAIL(TN_ERROR_DTYPE, "a mask is bool, not %s", tn_dtype_name(dtype));
        if (width != 1 && width != 2 && width != 4 && width != 8)
            return FAIL(TN_ERROR_ARGUMENT, "'vector_width' is %d, not 1, 2, 4 or 8", width);
        kernel->transform = TRANSFORM_BERNOULLI;
        kernel->a = (double)rounded_up(draw->a); /* it draws floats for a tensor of doubles too */
        kernel->vector_width = width > 1 ? width : 0;
        return TN_OK;
    }
    case TN_DRAW_WORDS:
        if (tensor->shape.rank != 2)
            return FAIL(TN_ERROR_SHAPE, "words need a matrix, not %s", view_text(tensor).chars);
        kernel->span = UINT32_MAX;
        kernel->lanes = 4;
        kernel->threads = tensor->shape.sizes[0];
        kernel->vector_width = tensor->shape.sizes[1];
        return TN_OK;
    }
    return FAIL(TN_ERROR_ARGUMENT, "%d is not a distribution", (int)draw->distribution);
}

static tn_status run_kernel(const Call *call, const GpuDraw *kernel) {
    const tn_dtype value_dtype = kernel->sequence.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    return call_kernel(call, FAMILY_SEQUENCE, value_dtype, kernel);
}

/* calc_execution_policy: a thread for each element, or as many as the GPU holds at once. Returns
 * the calls of Philox that each thread reserves. */
static uint64_t size_grid(GpuDraw *kernel, const tn_device_info *gpu) {
    const int64_t count = kernel->sequence.count;
    kernel->threads = min_i64(round_up(count, BLOCK_THREADS),
                              gpu->processors * round_down(threads_per_sm(gpu), BLOCK_THREADS));
    return (uint64_t)ceil_div(count, kernel->threads * kernel->lanes);
}

/* TensorIterator's can_use_32bit_indexing, for elements that span so many places. */
static bool has_32_bit_offsets(int64_t places, tn_dtype dtype) {
    return (places - 1) * dtype_size(dtype) < INT32_MAX;
}

/* PyTorch halves a tensor until the pieces have 32-bit offsets. This is the one at `start`. */
static int64_t length_of_piece(const Sequence *whole, int64_t start) {
    int64_t length = whole->count;
    while (!has_32_bit_offsets(length, whole->dtype)) {
        const int64_t half = length / 2;
        length = start < half ? half : length - half;
        start -= start < half ? 0 : half;
    }
    return length;
}

/* Each piece has a launch of its own, and reserves its own calls. */
static tn_status run_in_pieces(const Call *call, const DrawArgs *args, GpuDraw kernel,
                               uint64_t *counter) {
    const Sequence whole = kernel.sequence;
    for (int64_t start = 0; start < whole.count; start += kernel.sequence.count) {
        kernel.sequence.output = whole.output + start * dtype_size(whole.dtype);
        kernel.sequence.count = length_of_piece(&whole, start);
        kernel.counter = *counter;
        *counter += size_grid(&kernel, args->gpu);
        TRY(run_kernel(call, &kernel));
    }
    return TN_OK;
}

static tn_status run_grids(const Call *call, const DrawArgs *args, GpuDraw *kernel) {
    if (args->draw->distribution == TN_DRAW_WORDS) return run_kernel(call, kernel);
    uint64_t counter = kernel->counter + size_grid(kernel, args->gpu);
    if (args->draw->distribution == TN_DRAW_DROPOUT_MASK ||
        has_32_bit_offsets(kernel->sequence.count, kernel->sequence.dtype))
        TRY(run_kernel(call, kernel));
    else /* what it has reserved for the whole tensor goes unused */
        TRY(run_in_pieces(call, args, *kernel, &counter));
    args->generator->offset = counter * WORDS_PER_CALL;
    return TN_OK;
}

static int64_t places_spanned(const View *view) {
    int64_t places = 1;
    for (int dim = 0; dim < view->shape.rank; dim++)
        places += (view->shape.sizes[dim] - 1) * view->strides[dim];
    return places;
}

static tn_status define_draw(Call *call, const void *arguments) {
    const DrawArgs *args = arguments;
    const View *tensor = args->tensor;
    GpuDraw kernel;
    TRY(choose_kernel(&kernel, args->draw, tensor));
    if (kernel.transform != TRANSFORM_INTEGER || is_floating(tensor->dtype))
        TRY(require_arithmetic(tensor->dtype, "tensor"));
    if (view_numel(tensor) == 0) return TN_OK;
    const DimOrder order =
        args->draw->distribution == TN_DRAW_WORDS ? row_major(2) : stride_order_of(tensor);
    if (!view_is_dense_in(tensor, order) &&
        !has_32_bit_offsets(places_spanned(tensor), tensor->dtype))
        return FAIL(TN_ERROR_UNSUPPORTED, "%s has gaps and spans 2 GiB, which is not modelled",
                    view_text(tensor).chars);
    View output;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&tensor->shape, tensor->dtype, order, NEEDS_DENSE}));
    kernel.sequence.output = view_data(&output);
    kernel.sequence.count = view_numel(&output);
    kernel.sequence.seed = args->generator->seed;
    kernel.counter = args->generator->offset / WORDS_PER_CALL;
    return run_grids(call, args, &kernel);
}

/* The op table has no row for this, since only a simulated GPU can run it. */
static const Param draw_params[] = {PARAM(DrawArgs, device, DEVICE, REQUIRED)};
static const Op op_draw = {.info = {.name = "draw", .result_count = 1, AUTOCAST(NEVER, NEVER)},
                           .define = define_draw,
                           PARAMS(draw_params),
                           .keeps_dtypes = true,
                           .takes_storage_only = true};

tn_status tn_draw_as_gpu(const tn_context *context, tn_tensor *tensor, tn_gpu_generator *generator,
                         const tn_gpu_draw *draw) {
    TRY(REQUIRE(tensor));
    TRY(REQUIRE(generator));
    TRY(REQUIRE(draw));
    tn_gpu_generator advanced = *generator;
    DrawArgs args = {tn_tensor_device(tensor), NULL, &tensor->view, draw, &advanced};
    TRY(tn_device_describe(&args.gpu, args.device));
    if (args.device.type != TN_DEVICE_SIM)
        return FAIL(TN_ERROR_DEVICE, "draw: the tensor is on %s, not on a simulated GPU",
                    args.gpu->name);
    if (generator->offset % WORDS_PER_CALL)
        return FAIL(TN_ERROR_ARGUMENT, "draw: the offset is %" PRIu64 ", not a multiple of 4",
                    generator->offset);
    tn_tensor **slot = &tensor;
    TRY(dispatch(&op_draw, context, &slot, &args));
    *generator = advanced;
    return TN_OK;
}

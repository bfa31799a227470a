#include "tools/bench/workloads.h"

#include "tools/options.h"

#include <stdlib.h>
#include <string.h>

static const Dims matrix[] = {{2, {4096, 4096}}, {2, {16384, 8192}}};
static const Dims short_rows[] = {{2, {262144, 64}}, {2, {2097152, 64}}};
static const Dims large_planes[] = {{4, {64, 64, 64, 64}}, {4, {128, 64, 112, 112}}};
static const Dims middling_planes[] = {{4, {64, 256, 28, 28}}, {4, {256, 256, 28, 28}}};
static const Dims small_planes[] = {{4, {128, 2048, 7, 7}}, {4, {256, 2048, 7, 7}}};
static const Dims feature_maps[] = {{4, {8, 128, 28, 28}}, {4, {128, 256, 28, 28}}};
static const Dims cube[] = {{3, {2048, 2048, 2048}}, {3, {4096, 4096, 4096}}};

static const Workload workloads[] = {
    {"sum", REDUCTION, NULL, matrix, TN_CONTIGUOUS},
    {"sum", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"sum", REDUCTION, "dim=0", matrix, TN_CONTIGUOUS},
    {"sum", REDUCTION, "dim=1", short_rows, TN_CONTIGUOUS},
    {"mean", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"var", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"var", REDUCTION, "dim=0", matrix, TN_CONTIGUOUS},
    {"std", REDUCTION, NULL, matrix, TN_CONTIGUOUS},
    {"vector_norm", REDUCTION, NULL, matrix, TN_CONTIGUOUS},
    {"amax", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"amin", REDUCTION, "dim=0", matrix, TN_CONTIGUOUS},
    {"argmax", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"argmin", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"prod", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"logsumexp", REDUCTION, "dim=1", matrix, TN_CONTIGUOUS},
    {"cumsum", UNARY, "dim=1", matrix, TN_CONTIGUOUS},
    {"cumsum", UNARY, "dim=0", matrix, TN_CONTIGUOUS},
    {"softmax", UNARY, "dim=1", matrix, TN_CONTIGUOUS},
    {"log_softmax", UNARY, "dim=1", matrix, TN_CONTIGUOUS},
    {"layer_norm", ROW_NORM, NULL, matrix, TN_CONTIGUOUS},
    {"rms_norm", ROW_NORM, NULL, matrix, TN_CONTIGUOUS},
    {"group_norm", UNARY, "num_groups=32", large_planes, TN_CONTIGUOUS},
    {"batch_norm", NORM_TRAINING, "training=true", large_planes, TN_CONTIGUOUS},
    {"batch_norm", NORM_TRAINING, "training=true", large_planes, TN_CHANNELS_LAST},
    {"batch_norm", NORM_TRAINING, "training=true", middling_planes, TN_CONTIGUOUS},
    {"batch_norm", NORM_TRAINING, "training=true", middling_planes, TN_CHANNELS_LAST},
    {"batch_norm", NORM_TRAINING, "training=true", small_planes, TN_CONTIGUOUS},
    {"batch_norm", NORM_TRAINING, "training=true", small_planes, TN_CHANNELS_LAST},
    {"batch_norm", NORM_EVAL, "training=false", large_planes, TN_CONTIGUOUS},
    {"batch_norm", NORM_EVAL, "training=false", large_planes, TN_CHANNELS_LAST},
    {"native_batch_norm", NORM_TRAINING, "training=true", large_planes, TN_CONTIGUOUS},
    {"native_batch_norm_backward", NORM_BACKWARD, "train=true", large_planes, TN_CONTIGUOUS},
    {"native_batch_norm_backward", NORM_BACKWARD, "train=true", large_planes, TN_CHANNELS_LAST},
    {"add", BINARY, NULL, matrix, TN_CONTIGUOUS},
    {"sub", BINARY, "alpha=2", matrix, TN_CONTIGUOUS},
    {"mul", BINARY, NULL, matrix, TN_CONTIGUOUS},
    {"div", BINARY, NULL, matrix, TN_CONTIGUOUS},
    {"maximum", BINARY, NULL, matrix, TN_CONTIGUOUS},
    {"relu", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"exp", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"tanh", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"sigmoid", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"erf", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"gelu", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"silu", UNARY, NULL, matrix, TN_CONTIGUOUS},
    {"to", CONVERSION, NULL, matrix, TN_CONTIGUOUS},
    {"matmul", PRODUCT, NULL, cube, TN_CONTIGUOUS},
    {"addmm", PRODUCT, NULL, cube, TN_CONTIGUOUS},
    {"linear", PRODUCT, NULL, cube, TN_CONTIGUOUS},
    {"mma", PRODUCT, NULL, cube, TN_CONTIGUOUS},
    {"conv2d", CONVOLUTION, "padding=1", feature_maps, TN_CONTIGUOUS},
    {"conv2d", CONVOLUTION, "padding=1", feature_maps, TN_CHANNELS_LAST},
};

const Workload *workload_at(int index) {
    return index < COUNT_OF(workloads) ? &workloads[index] : NULL;
}

/* Sums four uniform numbers from one step of a 64-bit xorshift. */
static float next_random(void) {
    static uint64_t state = 0x9e3779b97f4a7c15;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    uint32_t sum = 0;
    for (int shift = 0; shift < 64; shift += 16)
        sum += (uint16_t)(state >> shift);
    return ((float)sum * 0x1p-16F - 2) * 1.7320508F;
}

tn_tensor *random_tensor(tn_ints shape, tn_dtype dtype, tn_device device) {
    const int64_t period = 1000003; /* a prime, so that rows do not repeat */
    float *values = allocate(period, sizeof *values);
    for (int64_t i = 0; i < period; i++)
        values[i] = next_random();
    tn_tensor *pattern, *tensor, *flat;
    check(tn_from_host(NULL, &pattern, values, TN_INTS(period), TN_FLOAT32, device));
    check(tn_empty(NULL, &tensor, shape, dtype, device));
    check(tn_view(&flat, tensor, TN_INTS(tn_tensor_numel(tensor))));
    for (int64_t start = 0; start < tn_tensor_numel(flat); start += period) {
        tn_tensor *to, *from;
        check(tn_slice(&to, flat, 0, start, start + period, 1));
        check(tn_slice(&from, pattern, 0, 0, tn_tensor_numel(to), 1));
        check(tn_copy(NULL, to, from));
        tn_tensor_release(to);
        tn_tensor_release(from);
    }
    tn_tensor_release(flat);
    tn_tensor_release(pattern);
    free(values);
    return tensor;
}

typedef struct Builder {
    tn_call *call;
    tn_dtype dtype;
    tn_device device;
    tn_memory_format format;
} Builder;

/* Returns the tensor's bytes. */
static double give(const Builder *builder, const char *name, tn_ints shape, tn_dtype dtype) {
    tn_tensor *random = random_tensor(shape, dtype, builder->device), *tensor;
    check(tn_contiguous(NULL, &tensor, random, shape.count > 2 ? builder->format : TN_CONTIGUOUS));
    check(tn_call_set_tensor(builder->call, name, tensor));
    const double bytes = (double)tn_tensor_numel(tensor) * tn_dtype_describe(dtype)->size;
    tn_tensor_release(tensor);
    tn_tensor_release(random);
    return bytes;
}

static void give_channel_vectors(const Builder *builder, const Dims *shape,
                                 const char *const *names) {
    if (shape->rank < 2) die("batch norm needs a shape of two dims or more");
    for (; *names; names++) {
        give(builder, *names, TN_INTS(shape->sizes[1]), tn_dtype_describe(builder->dtype)->opmath);
        tn_tensor *vector = tn_call_tensor(builder->call, *names);
        check(tn_mul(NULL, &vector, vector, vector)); /* variances must not be negative */
    }
}

static double give_factors(const Builder *builder, const char *op, const Dims *shape) {
    if (shape->rank != 3) die("a product needs a shape of M,K,N");
    const int64_t m = shape->sizes[0], k = shape->sizes[1], n = shape->sizes[2];
    const tn_op_info *info = tn_call_op(builder->call);
    const int first = strcmp(op, "addmm") == 0, addend = first ? 0 : 2;
    give(builder, tn_op_param(info, first)->name, TN_INTS(m, k), builder->dtype);
    give(builder, tn_op_param(info, first + 1)->name,
         strcmp(op, "linear") == 0 ? TN_INTS(n, k) : TN_INTS(k, n), builder->dtype);
    if (tn_op_param(info, addend))
        give(builder, tn_op_param(info, addend)->name, TN_INTS(n),
             strcmp(op, "mma") == 0 ? TN_FLOAT32 : builder->dtype);
    return 2.0 * (double)m * (double)k * (double)n;
}

/* A 3 x 3 window, with as many channels out as in. */
static double give_image_and_filters(const Builder *builder, const Dims *shape) {
    if (shape->rank != 4) die("a convolution needs a shape of N,C,H,W");
    const int64_t channels = shape->sizes[1];
    give(builder, "input", (tn_ints){shape->sizes, shape->rank}, builder->dtype);
    give(builder, "weight", TN_INTS(channels, channels, 3, 3), builder->dtype);
    return 2.0 * 3 * 3 * (double)channels *
           (double)tn_tensor_numel(tn_call_tensor(builder->call, "input"));
}

/* Gives the other arguments. Returns the traffic, in passes over the input. */
static double give_rest(const Builder *builder, Pattern pattern, const Dims *shape) {
    const tn_ints sizes = {shape->sizes, shape->rank};
    switch (pattern) {
    case CONVERSION: {
        const tn_dtype to = builder->dtype == TN_FLOAT32 ? TN_FLOAT16 : TN_FLOAT32;
        check(tn_call_set(builder->call, "dtype", tn_dtype_name(to)));
        return 1 + (double)tn_dtype_describe(to)->size / tn_dtype_describe(builder->dtype)->size;
    }
    case UNARY: return 2;
    case ROW_NORM: {
        const tn_ints row = {&shape->sizes[shape->rank - 1], 1};
        check(tn_call_set(builder->call, "normalized_shape", list_label(row).chars));
        give(builder, "weight", row, builder->dtype);
        return 2;
    }
    case BINARY: give(builder, "other", sizes, builder->dtype); return 3;
    case NORM_EVAL:
    case NORM_TRAINING:
        give_channel_vectors(
            builder, shape,
            (const char *[]){"weight", "bias", "running_mean", "running_var", NULL});
        return pattern == NORM_TRAINING ? 3 : 2;
    case NORM_BACKWARD:
        give(builder, "grad_out", sizes, builder->dtype);
        give_channel_vectors(builder, shape,
                             (const char *[]){"weight", "save_mean", "save_invstd", NULL});
        return 5;
    default: return 1;
    }
}

Prepared prepare_workload(const Workload *workload, const Dims *shape, tn_dtype dtype,
                          tn_device device) {
    Builder builder = {.dtype = dtype, .device = device, .format = workload->format};
    check(tn_call_create(&builder.call, workload->op));
    if (workload->argument) {
        const Assignment argument = parse_assignment(workload->argument);
        check(tn_call_set(builder.call, argument.name.chars, argument.value));
    }
    if (workload->pattern == PRODUCT)
        return (Prepared){builder.call, .flops = give_factors(&builder, workload->op, shape)};
    if (workload->pattern == CONVOLUTION)
        return (Prepared){builder.call, .flops = give_image_and_filters(&builder, shape)};
    const double bytes = give(&builder, "input", (tn_ints){shape->sizes, shape->rank}, dtype);
    return (Prepared){builder.call, .bytes = bytes * give_rest(&builder, workload->pattern, shape)};
}

/* How each op's arguments are drawn. Every op in the table needs a row at the end of this file. */
#include "tests/draw.h"
#include "tests/sample_call.h"

#include <stdarg.h>
#include <stdio.h>

#define DIMS(...) ((Dims){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static SampleArgument *add_argument(SampleCall *call, const char *name) {
    if (call->count == MOST_ARGUMENTS) abort();
    call->arguments[call->count].name = name;
    return &call->arguments[call->count++];
}

__attribute__((format(printf, 3, 4))) static void put(SampleCall *call, const char *name,
                                                      const char *format, ...) {
    SampleArgument *argument = add_argument(call, name);
    va_list values;
    va_start(values, format);
    vsnprintf(argument->text, sizeof argument->text, format, values);
    va_end(values);
}

static void put_list(SampleCall *call, const char *name, const int64_t *values, int count) {
    SampleArgument *argument = add_argument(call, name);
    char *end = stpcpy(argument->text, "[");
    for (int i = 0; i < count; i++)
        end += sprintf(end, "%ld,", values[i]);
    stpcpy(end, "]");
}

static bool put_flag(SampleCall *call, const char *name) {
    const bool value = one_in(2);
    put(call, name, "%d", value);
    return value;
}

static void put_typed(SampleCall *call, const char *name, Dims dims, tn_dtype dtype) {
    add_argument(call, name)->tensor = draw_tensor(dims, dtype, -2, 2, false);
}

static void put_floats(SampleCall *call, const char *name, Dims dims) {
    put_typed(call, name, dims, call->dtype);
}

static void maybe_put_floats(SampleCall *call, const char *name, Dims dims) {
    if (!one_in(3)) put_floats(call, name, dims);
}

static void put_positive(SampleCall *call, const char *name, Dims dims) {
    add_argument(call, name)->tensor = draw_tensor(dims, call->dtype, 0.25, 2, true);
}

static tn_dtype draw_dtype(const SampleCall *call) {
    return one_in(3) ? dtypes[draw_between(0, ALL_DTYPES - 1)] : call->dtype;
}

static Dims put_input(SampleCall *call, int fewest_dims, tn_dtype dtype) {
    const Dims dims = draw_dims(fewest_dims, 5, 1500 * call->scale);
    put_typed(call, "input", dims, dtype);
    return dims;
}

static int put_dim(SampleCall *call, Dims dims) {
    const int rank = dims.rank ? dims.rank : 1, dim = (int)draw_between(0, rank - 1);
    put(call, "dim", "%d", one_in(2) ? dim : dim - rank);
    return dim;
}

static void put_output_mask(SampleCall *call) {
    const int64_t mask = one_in(2) ? 7 : draw_between(1, 7);
    put(call, "output_mask", "%ld,%ld,%ld", mask & 1, mask >> 1 & 1, mask >> 2);
}

static const char *param_name(const SampleCall *call, int index) {
    return tn_op_param(call->op, index)->name;
}

static bool has_param(const SampleCall *call, const char *name) {
    for (int i = 0; tn_op_param(call->op, i); i++)
        if (strcmp(param_name(call, i), name) == 0) return true;
    return false;
}

static Dims joined(Dims first, Dims second) {
    for (int d = 0; d < second.rank; d++)
        first.sizes[first.rank++] = second.sizes[d];
    return first;
}

/* Goes by the schema: tensors broadcast, operands are at times numbers, and factors are whole. */
static void elementwise(SampleCall *call) {
    const Dims dims = draw_dims(0, MAX_RANK, 1500 * call->scale);
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(call->op, i)); i++) {
        if (strcmp(param->name, "condition") == 0 || strcmp(param->name, "mask") == 0)
            put_typed(call, param->name, draw_narrowing(dims), TN_BOOL);
        else if (param->type == TN_PARAM_CHOICE)
            put(call, param->name, "%s", one_in(2) ? "none" : strrchr(param->choices, '|') + 1);
        else if (param->type == TN_PARAM_DTYPE)
            put(call, param->name, "%s", tn_dtype_name(dtypes[draw_between(0, ALL_DTYPES - 1)]));
        else if (param->type == TN_PARAM_FLOAT || strcmp(param->name, "value") == 0)
            put(call, param->name, "%ld", draw_between(0, 3));
        else if (param->type == TN_PARAM_OPERAND && i > 0 && one_in(4))
            put(call, param->name, "%g", (double)draw_between(-4, 8) / 2);
        else if (!param->default_value || !one_in(4))
            put_typed(call, param->name, draw_narrowing(dims), draw_dtype(call));
    }
}

static void put_reduced_dims(SampleCall *call, Dims dims) {
    int64_t chosen[MAX_RANK];
    int count = 0;
    for (int d = 0; d < dims.rank; d++)
        if (one_in(2)) chosen[count++] = one_in(2) ? d : d - dims.rank;
    put_list(call, "dim", chosen, count);
    put_flag(call, "keepdim");
    if (has_param(call, "dtype") && one_in(5)) put(call, "dtype", "float64");
}

static void reduction(SampleCall *call) {
    static const char *const orders[] = {"2", "1", "0", "3", "inf", "-inf"};
    put_reduced_dims(call, put_input(call, 0, draw_dtype(call)));
    if (has_param(call, "correction")) put(call, "correction", "%ld", draw_between(0, 2));
    if (has_param(call, "ord"))
        put(call, "ord", "%s", orders[draw_between(0, COUNT_OF(orders) - 1)]);
}

/* Few enough factors that no partial product leaves float16's range. */
static void short_reduction(SampleCall *call) {
    const Dims dims = draw_dims(0, 3, 12);
    put_typed(call, "input", dims, draw_dtype(call));
    put_reduced_dims(call, dims);
}

static void along_a_dim(SampleCall *call) {
    put_dim(call, put_input(call, 0, draw_dtype(call)));
    if (one_in(5)) put(call, "dtype", "float32");
}

static void softmax_backward(SampleCall *call) {
    const Dims dims = draw_dims(0, 4, 1500 * call->scale);
    put_floats(call, "grad_output", dims);
    add_argument(call, "output")->tensor = draw_tensor(dims, call->dtype, -1, 0.5, false);
    put_dim(call, dims);
}

/* A large eps keeps a constant row from magnifying the rounding of its mean. */
static void put_affine(SampleCall *call, Dims dims) {
    maybe_put_floats(call, "weight", dims);
    if (has_param(call, "bias")) maybe_put_floats(call, "bias", dims);
    if (has_param(call, "eps")) put(call, "eps", "0.25");
}

static void batch_norm(SampleCall *call) {
    const Dims channels = DIMS(put_input(call, 2, call->dtype).sizes[1]);
    put_affine(call, channels);
    if (put_flag(call, "training") && one_in(3)) return;
    put_positive(call, "running_mean", channels);
    put_positive(call, "running_var", channels);
}

static void batch_norm_backward(SampleCall *call) {
    const Dims dims = put_input(call, 2, call->dtype), channels = DIMS(dims.sizes[1]);
    put_floats(call, "grad_out", dims);
    put_affine(call, channels);
    const bool train = put_flag(call, "train");
    put_floats(call, train ? "save_mean" : "running_mean", channels);
    put_positive(call, train ? "save_invstd" : "running_var", channels);
    put_output_mask(call);
}

static void layer_norm(SampleCall *call) {
    const Dims rows = draw_dims(0, 2, 20 * call->scale), row = draw_dims(1, 2, 150);
    put_floats(call, "input", joined(rows, row));
    put_list(call, "normalized_shape", row.sizes, row.rank);
    put_affine(call, row);
    if (!has_param(call, "grad_out")) return;
    put_floats(call, "grad_out", joined(rows, row));
    const Dims statistics = joined(rows, (Dims){row.rank, {1, 1}});
    put_floats(call, "mean", statistics);
    put_positive(call, "rstd", statistics);
    put_output_mask(call);
}

static void group_norm(SampleCall *call) {
    const int64_t groups = draw_between(1, 3), channels = groups * draw_between(1, 4),
                  batch = draw_between(0, 4);
    put_floats(call, "input", joined(DIMS(batch, channels), draw_dims(0, 2, 60 * call->scale)));
    put(call, "num_groups", "%ld", groups);
    put_affine(call, DIMS(channels));
}

/* M, K and N. */
static Dims draw_product(const SampleCall *call) {
    Dims sizes = draw_dims(3, 3, 6000 * call->scale);
    for (int d = 0; d < sizes.rank; d++)
        sizes.sizes[d] %= 300;
    return sizes;
}

static void matmul(SampleCall *call) {
    const Dims sizes = draw_product(call), batch = draw_dims(0, 2, 6);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_floats(call, "input", one_in(6) ? DIMS(k) : joined(draw_narrowing(batch), DIMS(m, k)));
    put_floats(call, "other", one_in(6) ? DIMS(k) : joined(draw_narrowing(batch), DIMS(k, n)));
}

static void linear(SampleCall *call) {
    const Dims sizes = draw_product(call);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_floats(call, "input", joined(draw_dims(0, 1, 4), DIMS(m, k)));
    put_floats(call, "weight", DIMS(n, k));
    maybe_put_floats(call, "bias", DIMS(n));
}

/* The operands are the params from `first` on. Returns a shape to add to their product. */
static Dims put_operands(SampleCall *call, int first, Dims batch, tn_dtype dtype) {
    const Dims sizes = draw_product(call);
    const int64_t m = sizes.sizes[0], k = sizes.sizes[1], n = sizes.sizes[2];
    put_typed(call, param_name(call, first), joined(batch, DIMS(m, k)), dtype);
    put_typed(call, param_name(call, first + 1), joined(batch, DIMS(k, n)), dtype);
    return draw_narrowing(joined(batch, DIMS(m, n)));
}

static void bmm(SampleCall *call) {
    put_operands(call, 0, draw_dims(1, 1, 4), call->dtype);
}

static void int_mm(SampleCall *call) {
    put_operands(call, 0, (Dims){0}, TN_INT8);
}

static void mma(SampleCall *call) {
    put_typed(call, "c", put_operands(call, 0, (Dims){0}, call->dtype), TN_FLOAT32);
}

static void product_and_sum(SampleCall *call) {
    const int batch_dims = has_param(call, "batch1");
    put_floats(call, "input",
               put_operands(call, 1, draw_dims(batch_dims, batch_dims, 4), call->dtype));
    put(call, "beta", "%ld", draw_between(-1, 2));
    put(call, "alpha", "%g", (double)draw_between(1, 4) / 2);
}

static void attention(SampleCall *call) {
    const Dims batch = draw_dims(0, 1, 2), lengths = draw_dims(2, 2, 150);
    const int64_t heads = draw_between(1, 2), depth = draw_between(1, 17),
                  queries = lengths.sizes[0], keys = lengths.sizes[1];
    const int64_t query_heads = put_flag(call, "enable_gqa") ? 2 * heads : heads;
    put_floats(call, "query", joined(batch, DIMS(query_heads, queries, depth)));
    put_floats(call, "key", joined(batch, DIMS(heads, keys, depth)));
    put_floats(call, "value", joined(batch, DIMS(heads, keys, draw_between(1, 17))));
    if (one_in(3)) put(call, "scale", "0.25");
    if (put_flag(call, "is_causal") || one_in(3)) return;
    const Dims mask = draw_narrowing(joined(batch, DIMS(query_heads, queries, keys)));
    put_typed(call, "attn_mask", mask, one_in(2) ? TN_BOOL : call->dtype);
}

/* The height and width of an image, a window over it, and the result. */
typedef struct Windows {
    Dims image, window, result;
} Windows;

static Windows put_windows(SampleCall *call) {
    Windows windows = {{.rank = 2}, {.rank = 2}, {.rank = 2}};
    int64_t stride[2], padding[2], dilation[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t size = windows.window.sizes[axis] = draw_between(1, 3);
        stride[axis] = draw_between(1, 2);
        padding[axis] = draw_between(0, size / 2);
        dilation[axis] = has_param(call, "dilation") && one_in(4) ? 2 : 1;
        const int64_t slack = draw_between(0, axis == 0 ? 4 : 18);
        windows.image.sizes[axis] = dilation[axis] * (size - 1) + 1 + slack;
        windows.result.sizes[axis] = (slack + 2 * padding[axis]) / stride[axis] + 1;
    }
    put_list(call, "stride", stride, 2);
    put_list(call, "padding", padding, 2);
    if (has_param(call, "dilation")) put_list(call, "dilation", dilation, 2);
    return windows;
}

static void convolution(SampleCall *call) {
    const Windows windows = put_windows(call);
    const Dims batch = draw_dims(!one_in(6), 1, 2);
    const int64_t groups = one_in(2) ? 1 : draw_between(2, 3), in = draw_between(1, 4),
                  out = draw_between(1, 9);
    put(call, "groups", "%ld", groups);
    put_floats(call, "input", joined(joined(batch, DIMS(groups * in)), windows.image));
    put_floats(call, "weight", joined(DIMS(groups * out, in), windows.window));
    if (has_param(call, "bias")) {
        maybe_put_floats(call, "bias", DIMS(groups * out));
    } else {
        put_floats(call, "grad_output", joined(joined(batch, DIMS(groups * out)), windows.result));
        put_output_mask(call);
    }
}

static void pooling(SampleCall *call) {
    const Windows windows = put_windows(call);
    put_typed(call, "input", joined(draw_dims(1, 2, 20), windows.image), draw_dtype(call));
    put_list(call, "kernel_size", windows.window.sizes, 2);
    put_flag(call, "ceil_mode");
    if (has_param(call, "count_include_pad")) put_flag(call, "count_include_pad");
    if (has_param(call, "divisor_override") && one_in(4)) put(call, "divisor_override", "3");
}

static void adaptive_pooling(SampleCall *call) {
    const Dims planes = draw_dims(1, 2, 20);
    put_floats(call, "input", joined(planes, draw_dims(2, 2, 80)));
    put_list(call, "output_size", one_in(3) ? DIMS(1, 1).sizes : draw_dims(2, 2, 30).sizes, 2);
}

/* Any index is out of range of nothing, which both sides must refuse. */
static void put_indices(SampleCall *call, const char *name, Dims dims, int64_t size) {
    const tn_dtype dtype = one_in(2) ? TN_INT64 : TN_INT32;
    add_argument(call, name)->tensor =
        draw_tensor(dims, dtype, 0, fmax((double)size - 1, 0), false);
}

static void index_select(SampleCall *call) {
    const Dims dims = put_input(call, 1, draw_dtype(call));
    const int dim = put_dim(call, dims);
    put_indices(call, "index", draw_dims(0, 1, 5), dims.sizes[dim]);
}

static void embedding(SampleCall *call) {
    const Dims table = draw_dims(2, 2, 200);
    put_typed(call, "weight", table, draw_dtype(call));
    put_indices(call, "input", draw_dims(0, 3, 20), table.sizes[0]);
}

static void cat(SampleCall *call) {
    static const char *const names[] = {"tensors.0", "tensors.1", "tensors.2"};
    Dims dims = draw_dims(1, 4, 200);
    const int dim = put_dim(call, dims);
    for (int64_t i = draw_between(0, COUNT_OF(names) - 1); i >= 0; i--) {
        dims.sizes[dim] = draw_between(0, 5);
        put_typed(call, names[i], dims, draw_dtype(call));
    }
}

static void tril(SampleCall *call) {
    put_input(call, 2, draw_dtype(call));
    put(call, "diagonal", "%ld", draw_between(-3, 3));
}

static void sequence(SampleCall *call) {
    const Dims dims = draw_dims(0, 4, 1500 * call->scale);
    put(call, "dtype", "%s", tn_dtype_name(draw_dtype(call)));
    if (has_param(call, "size")) put_list(call, "size", dims.sizes, dims.rank);
    if (has_param(call, "seed")) put(call, "seed", "%ld", draw_between(-99, 99));
    if (has_param(call, "fill_value")) put(call, "fill_value", "%ld", draw_between(0, 99));
    if (!has_param(call, "end")) return;
    put(call, "end", "%ld", draw_between(0, 120));
    put(call, "step", "%g", (double)draw_between(1, 4) / 2);
}

static const struct Recipe {
    const char *ops; /* between spaces */
    void (*draw)(SampleCall *call);
    bool rounds_once;
} recipes[] = {
    {" add sub mul addcmul neg abs relu maximum minimum clamp eq ne lt le gt ge ", elementwise,
     true},
    {" where masked_fill to ", elementwise, true},
    {" div pow exp log sqrt rsqrt tanh sigmoid erf sin cos gelu silu ", elementwise, false},
    {" sum amax amin argmax argmin ", reduction, true},
    {" mean var std vector_norm logsumexp ", reduction, false},
    {" prod ", short_reduction, false},
    {" cumsum ", along_a_dim, true},
    {" softmax log_softmax ", along_a_dim, false},
    {" _softmax_backward_data _log_softmax_backward_data ", softmax_backward, false},
    {" batch_norm native_batch_norm ", batch_norm, false},
    {" native_batch_norm_backward ", batch_norm_backward, false},
    {" layer_norm native_layer_norm native_layer_norm_backward rms_norm ", layer_norm, false},
    {" group_norm ", group_norm, false},
    {" matmul ", matmul, true},
    {" bmm ", bmm, true},
    {" addmm baddbmm ", product_and_sum, true},
    {" linear ", linear, true},
    {" _int_mm ", int_mm, true},
    {" mma ", mma, true},
    {" scaled_dot_product_attention ", attention, false},
    {" conv2d convolution_backward ", convolution, false},
    {" max_pool2d ", pooling, true},
    {" avg_pool2d ", pooling, false},
    {" adaptive_avg_pool2d ", adaptive_pooling, false},
    {" index_select ", index_select, true},
    {" embedding ", embedding, true},
    {" cat ", cat, true},
    {" tril ", tril, true},
    {" full arange uniform ", sequence, true},
    {" normal ", sequence, false},
};

SampleCall draw_call(const tn_op_info *op, uint64_t seed) {
    char word[64];
    snprintf(word, sizeof word, " %s ", op->name);
    const struct Recipe *recipe = recipes;
    while (!strstr(recipe->ops, word))
        if (++recipe == recipes + COUNT_OF(recipes))
            ck_abort_msg("%s has no row in tests/recipes.c", op->name);
    seed_draws(seed);
    SampleCall call = {op, .dtype = dtypes[draw_between(0, FLOAT_DTYPES - 1)],
                       .rounds_once = recipe->rounds_once, .scale = seed % 32 == 31 ? 64 : 1};
    recipe->draw(&call);
    return call;
}

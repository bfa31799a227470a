#include "ops/samples.h"

#include <string.h>

const tn_workload_shape_info vector_shape = {
    "N", 1, {(const int64_t[]){1 << 24}, 1}, {(const int64_t[]){1 << 27}, 1}};

const tn_workload_shape_info matrix_shape = {
    NULL, 1, {(const int64_t[]){4096, 4096}, 2}, {(const int64_t[]){16384, 8192}, 2}};

const tn_workload_shape_info images_shape = {
    NULL, 2, {(const int64_t[]){64, 64, 64, 64}, 4}, {(const int64_t[]){128, 64, 112, 112}, 4}};

const tn_workload_info unary_workload = {&matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL))};

const tn_workload_info small_unary_workload = {&matrix_shape,
                                               ARGUMENTS(SIZED("input", "*", WEIGHTS))};

const tn_workload_info positive_unary_workload = {&matrix_shape,
                                                  ARGUMENTS(SIZED("input", "*", POSITIVE))};

const tn_workload_info binary_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), SIZED("other", "*", NORMAL))};

const tn_workload_info last_dim_workload = {
    &matrix_shape, ARGUMENTS(SIZED("input", "*", NORMAL), FIXED("dim", "-1"))};

static bool is_mask(const Sampler *s, const char *name) {
    const tn_workload_info *workload = s->op->info.workload;
    for (int i = 0; i < workload->argument_count; i++)
        if (strcmp(workload->arguments[i].name, name) == 0)
            return workload->arguments[i].role == TN_ROLE_MASK;
    return false;
}

/* The first choice or the last. */
static void put_choice(const Sampler *s, const tn_param_info *param) {
    const Text first = choice_at(param->choices, 0);
    const char *last = strrchr(param->choices, '|') + 1;
    put_text(s, param->name, "%s", sample_one_in(s, 2) ? first.chars : last);
}

void draw_elementwise(const Sampler *s) {
    const Shape shape = sample_shape(s, 0, 6, 1500 * s->scale);
    for (int i = 0; i < s->op->param_count; i++) {
        const tn_param_info *param = &s->op->params[i].info;
        if (is_mask(s, param->name))
            put_typed(s, param->name, sample_broadcastable(s, shape), TN_BOOL);
        else if (param->type == TN_PARAM_CHOICE)
            put_choice(s, param);
        else if (param->type == TN_PARAM_DTYPE)
            put_text(s, param->name, "%s", tn_dtype_name(sample_any_dtype(s)));
        else if (param->type == TN_PARAM_BOOL)
            put_flag(s, param->name);
        else if (param->type == TN_PARAM_INT)
            put_text(s, param->name, "%d", (int)sample_int(s, -1, 1));
        else if (param->type == TN_PARAM_FLOAT || strcmp(param->name, "value") == 0)
            put_text(s, param->name, "%d", (int)sample_int(s, 0, 3));
        else if (param->type == TN_PARAM_OPERAND && i > 0 && sample_one_in(s, 4))
            put_halves(s, param->name, -4, 8);
        else if (!param->default_value || !sample_one_in(s, 4))
            put_typed(s, param->name, sample_broadcastable(s, shape), sample_dtype(s));
    }
}

Shape put_input(const Sampler *s, int fewest_dims, tn_dtype dtype) {
    const Shape shape = sample_shape(s, fewest_dims, 5, 1500 * s->scale);
    put_typed(s, "input", shape, dtype);
    return shape;
}

int put_dim(const Sampler *s, Shape shape) {
    const int rank = shape.rank ? shape.rank : 1, dim = (int)sample_int(s, 0, rank - 1);
    put_text(s, "dim", "%d", sample_one_in(s, 2) ? dim : dim - rank);
    return dim;
}

void put_reduced_dims(const Sampler *s, Shape shape) {
    int64_t chosen[MAX_DIMS];
    int count = 0;
    for (int d = 0; d < shape.rank; d++)
        if (sample_one_in(s, 2)) chosen[count++] = sample_one_in(s, 2) ? d : d - shape.rank;
    put_list(s, "dim", chosen, count);
    put_flag(s, "keepdim");
    if (has_param(s, "dtype") && sample_one_in(s, 5)) put_text(s, "dtype", "float64");
}

void put_output_mask(const Sampler *s) {
    const int64_t mask = sample_one_in(s, 2) ? 7 : sample_int(s, 1, 7);
    put_list(s, "output_mask", (int64_t[]){mask & 1, mask >> 1 & 1, mask >> 2},
             s->op->info.result_count);
}

void draw_reduction(const Sampler *s) {
    put_reduced_dims(s, put_input(s, 0, sample_dtype(s)));
}

void draw_along_a_dim(const Sampler *s) {
    put_dim(s, put_input(s, 0, sample_dtype(s)));
    if (sample_one_in(s, 5)) put_text(s, "dtype", "float32");
}

/* A large eps keeps a constant row from magnifying the rounding of its mean. */
void put_affine(const Sampler *s, Shape shape) {
    maybe_put_floats(s, "weight", shape);
    if (has_param(s, "bias")) maybe_put_floats(s, "bias", shape);
    if (has_param(s, "eps")) put_text(s, "eps", "0.25");
}

void draw_layer_norm(const Sampler *s) {
    const Shape rows = sample_shape(s, 0, 2, 20 * s->scale), row = sample_shape(s, 1, 2, 150);
    put_floats(s, "input", joined_shape(rows, row));
    put_list(s, "normalized_shape", row.sizes, row.rank);
    put_affine(s, row);
    if (!has_param(s, "grad_out")) return;
    put_floats(s, "grad_out", joined_shape(rows, row));
    const Shape statistics = joined_shape(rows, (Shape){row.rank, {1, 1}});
    if (has_param(s, "mean")) put_floats(s, "mean", statistics);
    put_positive(s, "rstd", statistics);
    put_output_mask(s);
}

SampleWindows put_windows(const Sampler *s, int rank) {
    enum { MOST_AXES = 3 };
    SampleWindows windows = {{.rank = rank}, {.rank = rank}, {.rank = rank}, {.rank = rank}};
    int64_t stride[MOST_AXES], padding[MOST_AXES], dilation[MOST_AXES];
    const int64_t outer_slack = rank == 3 ? 2 : 4, last_slack = rank == 3 ? 6 : 18;
    for (int axis = 0; axis < rank; axis++) {
        const int64_t size = windows.window.sizes[axis] = sample_int(s, 1, 3);
        stride[axis] = sample_int(s, 1, 2);
        padding[axis] = sample_int(s, 0, size / 2);
        dilation[axis] = has_param(s, "dilation") && sample_one_in(s, 4) ? 2 : 1;
        const int64_t slack = sample_int(s, 0, axis + 1 < rank ? outer_slack : last_slack);
        windows.image.sizes[axis] = dilation[axis] * (size - 1) + 1 + slack;
        windows.result.sizes[axis] = (slack + 2 * padding[axis]) / stride[axis] + 1;
        windows.unread.sizes[axis] = (slack + 2 * padding[axis]) % stride[axis];
    }
    put_list(s, "stride", stride, rank);
    put_list(s, "padding", padding, rank);
    if (has_param(s, "dilation")) put_list(s, "dilation", dilation, rank);
    return windows;
}

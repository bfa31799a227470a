#include "dispatch/op_table.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/ops.h>

typedef struct CatArgs {
    tn_tensors tensors;
    int64_t dim;
} CatArgs;

static const Param cat_params[] = {
    PARAM(CatArgs, tensors, TENSORS, REQUIRED),
    PARAM(CatArgs, dim, INT, "0"),
};

/* As in PyTorch, an empty vector joins with anything. */
static bool is_placeholder(const View *view) {
    return view->shape.rank == 1 && view->shape.sizes[0] == 0;
}

static tn_status join_shapes(Shape *shape, int *dim, const CatArgs *args) {
    const View *model = NULL;
    *shape = (Shape){1, {0}};
    for (int i = 0; i < args->tensors.count; i++) {
        const View *view = &args->tensors.values[i]->view;
        if (is_placeholder(view)) continue;
        if (view->shape.rank == 0)
            return FAIL(TN_ERROR_SHAPE, "tensor %d has no dims to join along", i);
        if (!model) {
            model = view;
            *shape = view->shape;
            TRY(wrap_dim(dim, args->dim, shape));
            continue;
        }
        Shape rest = view->shape;
        rest.sizes[*dim] = shape->sizes[*dim];
        if (!same_shape(&rest, shape))
            return FAIL(TN_ERROR_SHAPE, "%s and %s differ outside dim %d", view_text(model).chars,
                        view_text(view).chars, *dim);
        shape->sizes[*dim] += view->shape.sizes[*dim];
        TRY(shape_check(shape));
    }
    return TN_OK;
}

static tn_status define_cat(Call *call, const void *arguments) {
    const CatArgs *args = arguments;
    tn_dtype dtype = args->tensors.values[0]->view.dtype;
    tn_memory_format format = TN_CHANNELS_LAST;
    for (int i = 0; i < args->tensors.count; i++) {
        const View *view = &args->tensors.values[i]->view;
        TRY(tn_promote_types(&dtype, dtype, view->dtype));
        if (view_format(view) != format) format = TN_CONTIGUOUS;
    }
    Shape shape;
    View output;
    int dim = 0;
    TRY(join_shapes(&shape, &dim, args));
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, dtype, format_order(shape.rank, format), TAKES_STRIDES}));

    int64_t start = 0;
    for (int i = 0; i < args->tensors.count; i++) {
        const View *view = &args->tensors.values[i]->view;
        if (is_placeholder(view)) continue;
        View part = output;
        view_narrow(&part, dim, start, view->shape.sizes[dim]);
        TRY(launch_convert(call, &part, view));
        start += view->shape.sizes[dim];
    }
    return TN_OK;
}

static const tn_workload_info cat_workload = {
    &matrix_shape, ARGUMENTS(SIZED("tensors.0", "*", NORMAL), SIZED("tensors.1", "*", NORMAL))};

static void draw_cat(const Sampler *s) {
    static const char *const names[] = {"tensors.0", "tensors.1", "tensors.2"};
    Shape shape = sample_shape(s, 1, 4, 200);
    const int dim = put_dim(s, shape);
    for (int64_t i = sample_int(s, 0, COUNT_OF(names) - 1); i >= 0; i--) {
        shape.sizes[dim] = sample_int(s, 0, 5);
        put_typed(s, names[i], shape, sample_dtype(s));
    }
}

const Op op_cat = {
    .info = {"cat", "the tensors, joined along dim", 1, .aten = "cat", AUTOCAST(NEVER, NEVER),
             .rounding = TN_MOVES_VALUES, .workload = &cat_workload},
    .define = define_cat,
    PARAMS(cat_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_cat,
    .takes_storage_only = true,
};

tn_status tn_cat(const tn_context *context, tn_tensor **out, tn_tensors tensors, int64_t dim) {
    return dispatch(&op_cat, context, &out, &(CatArgs){tensors, dim});
}

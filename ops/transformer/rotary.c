/* Rotary position embedding (Su et al., "RoFormer"). */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "dispatch/promotion.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"
#include "ops/transformer/plan.h"
#include "ops/transformer/problem.h"

#include <tenon/transformer.h>

typedef struct RotaryArgs {
    const tn_tensor *input, *cos, *sin;
    bool interleaved;
} RotaryArgs;

static const Param params[] = {
    PARAM(RotaryArgs, input, TENSOR, REQUIRED),
    PARAM(RotaryArgs, cos, TENSOR, REQUIRED),
    PARAM(RotaryArgs, sin, TENSOR, REQUIRED),
    PARAM(RotaryArgs, interleaved, BOOL, "false"),
};

static tn_status check_angles(const View *input, const View *cos, const View *sin) {
    TRY(require_floating(input->dtype));
    TRY(check_alike(sin, "'sin'", cos, "'cos'"));
    if (cos->dtype != input->dtype && cos->dtype != value_type(input->dtype))
        return FAIL(TN_ERROR_DTYPE, "'cos' is %s, which does not go with a %s input",
                    tn_dtype_name(cos->dtype), tn_dtype_name(input->dtype));
    if (input->shape.rank > 0 && cos->shape.rank > 0 &&
        size_from_end(cos, 1) <= size_from_end(input, 1) / 2) {
        View broadcast;
        Shape pairs = input->shape;
        pairs.sizes[pairs.rank - 1] = size_from_end(cos, 1);
        if (view_broadcast(&broadcast, cos, &pairs)) return TN_OK;
    }
    return FAIL(TN_ERROR_SHAPE, "'cos' is %s, not an angle for each of some pairs in rows of %s",
                view_text(cos).chars, view_text(input).chars);
}

/* The first element of each pair for a `member` of 0, and the second for 1. */
static View members_of(View view, int member, const RotaryArgs *args) {
    const int last = view.shape.rank - 1;
    const int64_t pairs = size_from_end(&args->cos->view, 1);
    view_narrow(&view, last, args->interleaved ? member : member * pairs, pairs);
    if (args->interleaved) view.strides[last] *= 2;
    return view;
}

static tn_status rotate_each_member(const Call *call, const View *output, const RotaryArgs *args) {
    const View *input = &args->input->view, *cos = &args->cos->view, *sin = &args->sin->view;
    for (int member = 0; member < 2; member++) {
        const View rotated = members_of(*output, member, args),
                   own = members_of(*input, member, args),
                   partner = members_of(*input, 1 - member, args);
        Pointwise rotation;
        pointwise_init(&rotation, FUNCTION_two_products, 4);
        rotation.scalars[0] = scalar_of_double(member == 0 ? -1 : 1);
        TRY(launch_pointwise(call, &rotation, value_type(input->dtype), &rotated,
                             (const View *[]){&own, cos, &partner, sin}, 4));
    }
    return TN_OK;
}

static int64_t bytes_to_partner(const View *view, const RotaryArgs *args) {
    const int64_t apart = args->interleaved ? 1 : size_from_end(&args->cos->view, 1);
    return apart * view->strides[view->shape.rank - 1] * dtype_size(view->dtype);
}

static tn_status rotate_pairs(const Call *call, const View *output, const RotaryArgs *args) {
    const View rotated = members_of(*output, 0, args), own = members_of(args->input->view, 0, args);
    Rotation rotation = {.to_output_partner = bytes_to_partner(output, args),
                         .to_input_partner = bytes_to_partner(&args->input->view, args)};
    loop_build(&rotation.loop, &rotated.shape, stride_order_of(&rotated),
               (const View *[]){&rotated, &own, &args->cos->view, &args->sin->view},
               ROTATION_OPERANDS);
    return rotation.loop.count == 0 ? TN_OK
                                    : call_kernel(call, FAMILY_ROTATION, TN_FLOAT32, &rotation);
}

static tn_status define_rotary_embedding(Call *call, const void *arguments) {
    const RotaryArgs *args = arguments;
    View input = args->input->view, output;
    TRY(check_angles(&input, &args->cos->view, &args->sin->view));
    const bool is_fused = fuses_transformer_ops(call, input.dtype);
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&input.shape, input.dtype, row_major(input.shape.rank),
                                 is_fused ? TAKES_ANY : TAKES_STRIDES}));
    TRY((is_fused ? rotate_pairs : rotate_each_member)(call, &output, args));
    if (same_elements(&output, &input)) return TN_OK;
    const int64_t turned = 2 * size_from_end(&args->cos->view, 1),
                  rest = size_from_end(&input, 1) - turned;
    view_narrow(&input, input.shape.rank - 1, turned, rest);
    view_narrow(&output, output.shape.rank - 1, turned, rest);
    return call_copy(call, &output, &input);
}

static void draw_rotary_embedding(const Sampler *s) {
    const Shape rows = sample_shape(s, 0, 3, 30 * s->scale);
    const int64_t pairs = sample_int(s, 0, 40),
                  rest = sample_one_in(s, 3) ? sample_int(s, 1, 5) : 0;
    const Shape angles = joined_shape(sample_broadcastable(s, rows), SHAPE(pairs));
    const tn_dtype dtype = sample_one_in(s, 2) ? value_type(s->dtype) : s->dtype;
    put_floats(s, "input", joined_shape(rows, SHAPE(2 * pairs + rest)));
    put_between(s, "cos", angles, dtype, -1, 1);
    put_between(s, "sin", angles, dtype, -1, 1);
    put_flag(s, "interleaved");
}

static const tn_workload_info workload = {&matrix_shape, ARGUMENTS(SIZED("cos", "*", WEIGHTS),
                                                                   SIZED("sin", "*", WEIGHTS),
                                                                   SIZED("input", "*x2", NORMAL))};

const Op op_rotary_embedding = {
    .info = {"rotary_embedding", "rotates pairs of elements of the last dim", 1, .aten = "",
             AUTOCAST(NEVER, NEVER), .rounding = TN_ROUNDS, .is_exact_on_samples = true,
             .workload = &workload},
    .define = define_rotary_embedding,
    PARAMS(params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_rotary_embedding,
};

tn_status tn_rotary_embedding(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              const tn_tensor *cos, const tn_tensor *sin, bool interleaved) {
    return dispatch(&op_rotary_embedding, context, &out,
                    &(RotaryArgs){input, cos, sin, interleaved});
}

/* any and all. */
#include "dispatch/op_table.h"
#include "ops/pointwise/launch.h"
#include "ops/samples.h"

#include <tenon/ops.h>

typedef struct LogicalArgs {
    const tn_tensor *input;
    tn_ints dim;
    bool keepdim;
} LogicalArgs;

static const Param logical_params[] = {
    PARAM(LogicalArgs, input, TENSOR, REQUIRED),
    PARAM(LogicalArgs, dim, INTS, "none"),
    PARAM(LogicalArgs, keepdim, BOOL, "false"),
};

static tn_status run_logical(Call *call, const LogicalArgs *args, bool needs_all) {
    View input = args->input->view, output;
    bool reduces[MAX_DIMS];
    TRY(select_dims(reduces, args->dim, &input.shape));
    const Shape shape = shape_reduced(&input.shape, reduces, args->keepdim);
    const tn_dtype dtype = input.dtype == TN_UINT8 ? TN_UINT8 : TN_BOOL;
    TRY(call_result(call, &output, 0,
                    (ResultSpec){&shape, dtype, row_major(shape.rank), TAKES_STRIDES}));
    if (view_numel(&input) == 0) return launch_fill(call, &output, needs_all);
    TRY(ensure_dtype(call, &input, TN_BOOL));
    output.dtype = TN_BOOL; /* whose bytes are uint8's 0 and 1 */
    return (needs_all ? tn_amin : tn_amax)(call->context, &(tn_tensor *){AS_TENSOR(output)},
                                           AS_TENSOR(input), args->dim, args->keepdim);
}

static tn_status define_any(Call *call, const void *arguments) {
    return run_logical(call, arguments, false);
}

static tn_status define_all(Call *call, const void *arguments) {
    return run_logical(call, arguments, true);
}

const Op op_any = {
    .info = {"any", "whether an element is not zero; uint8 gives uint8", 1, .aten = "any",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &last_dim_workload},
    .define = define_any,
    PARAMS(logical_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

const Op op_all = {
    .info = {"all", "whether no element is zero; uint8 gives uint8", 1, .aten = "all",
             AUTOCAST(NEVER, NEVER), .rounding = TN_MOVES_VALUES, .workload = &last_dim_workload},
    .define = define_all,
    PARAMS(logical_params),
    .cost = cost_of_one_pass,
    .draw_sample = draw_reduction,
};

tn_status tn_any(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                 bool keepdim) {
    return dispatch(&op_any, context, &out, &(LogicalArgs){input, dim, keepdim});
}

tn_status tn_all(const tn_context *context, tn_tensor **out, const tn_tensor *input, tn_ints dim,
                 bool keepdim) {
    return dispatch(&op_all, context, &out, &(LogicalArgs){input, dim, keepdim});
}

/* Weight norm and its backward op. Every variant has the formulas of ATen's
 * native/cuda/WeightNorm.cu. */
#include "backends/replay/rows.h"

static Elements gains(const Rowwise *rows) {
    return along(rows, affine(rows, rows->weight, 1));
}

void replay_weight_norm(Replay r, const Rowwise *rows) {
    const Elements v = all_rows(rows, rows->input);
    const Elements squares = reduced(r, row_reduction(r, squares_reducer, v, rows->length)).first;
    /* The GPU takes the root in float, even of a double. */
    const Elements norm = mapped(has_gpu_rows(r) ? in_dtype(r, TN_FLOAT32) : r, FUNCTION_sqrt,
                                 &squares),
                   inverse = divided(r, number(1), norm);
    map_into(r, all_rows(rows, rows->output), FUNCTION_normalise,
             INPUTS(v, number(0), gains(rows), along(rows, inverse), number(-0.0)));
    store(r, row_statistic(rows, rows->norm), norm);
}

void replay_weight_norm_backward(Replay r, const Rowwise *rows) {
    const Elements v = all_rows(rows, rows->input), dw = all_rows(rows, rows->gradient);
    const Elements dot = row_dots(r, v, dw, rows->length),
                   inverse = divided(r, number(1), row_statistic(rows, rows->norm)),
                   cube = multiplied(r, multiplied(r, inverse, inverse), inverse);
    const Elements along_v =
        mapped(r, FUNCTION_normalise,
               INPUTS(v, number(0), along(rows, cube), along(rows, negated(r, dot)), number(-0.0)));
    map_into(r, all_rows(rows, rows->output), FUNCTION_multiply_add_twice,
             INPUTS(along(rows, inverse), dw, along_v, gains(rows), number(-0.0)));
    map_into(r, dense(rows->grad_weight, rows->affine_dtype, rows->rows), FUNCTION_mul,
             INPUTS(dot, inverse));
}

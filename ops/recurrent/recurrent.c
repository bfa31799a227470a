/* lstm, gru, rnn_tanh and rnn_relu. */
#include "dispatch/iterator.h"
#include "dispatch/op_table.h"
#include "ops/pointwise/launch.h"
#include "ops/recurrent/layers.h"
#include "ops/samples.h"

#include <inttypes.h>
#include <stdio.h>
#include <tenon/recurrent.h>

typedef struct RecurrentArgs {
    const tn_tensor *input, *hx;
    tn_tensors params;
    bool has_biases;
    int64_t num_layers;
    bool bidirectional, batch_first;
    const tn_tensor *cx;
} RecurrentArgs;

/* Only an LSTM has the last. */
static const Param recurrent_params[] = {
    PARAM(RecurrentArgs, input, TENSOR, REQUIRED),
    PARAM(RecurrentArgs, hx, TENSOR, REQUIRED),
    PARAM(RecurrentArgs, params, TENSORS, REQUIRED),
    PARAM(RecurrentArgs, has_biases, BOOL, "true"),
    PARAM(RecurrentArgs, num_layers, INT, "1"),
    PARAM(RecurrentArgs, bidirectional, BOOL, "false"),
    PARAM(RecurrentArgs, batch_first, BOOL, "false"),
    PARAM(RecurrentArgs, cx, TENSOR, REQUIRED),
};

static const Cell *cell_of(const Op *op) {
    return op == &op_lstm       ? &lstm_cell
           : op == &op_gru      ? &gru_cell
           : op == &op_rnn_tanh ? &tanh_cell
                                : &relu_cell;
}

static tn_status check_tensor(const Call *call, const tn_tensor *tensor, const char *name,
                              tn_dtype dtype, Shape shape) {
    if (!tensor) return TN_OK;
    const View *view = &tensor->view;
    const bool dtype_fits = call->given_dtype ? is_floating(view->dtype) : view->dtype == dtype;
    if (dtype_fits && same_shape(&view->shape, &shape)) return TN_OK;
    return FAIL(dtype_fits ? TN_ERROR_SHAPE : TN_ERROR_DTYPE, "%s is %s, not %s", name,
                view_text(view).chars, view_text(&(View){.dtype = dtype, .shape = shape}).chars);
}

static tn_status check_tensors(const Call *call, const Recurrence *r) {
    const tn_dtype dtype = r->input.dtype;
    const int64_t count = r->layers * r->directions, batch = r->input.shape.sizes[1],
                  width = size_from_end(&r->hidden->view, 1),
                  size = r->cell_state ? size_from_end(&r->cell_state->view, 1) : width,
                  sums = r->cell->gates * size;
    TRY(check_tensor(call, r->hidden, "'hx'", dtype, SHAPE(count, batch, width)));
    TRY(check_tensor(call, r->cell_state, "'cx'", dtype, SHAPE(count, batch, size)));
    for (int64_t i = 0; i < count; i++) {
        const LayerParams p = params_at(r, i);
        const int64_t features =
            i < r->directions ? r->input.shape.sizes[2] : r->directions * width;
        TRY(check_tensor(call, p.w_ih, "a weight_ih", dtype, SHAPE(sums, features)));
        TRY(check_tensor(call, p.w_hh, "a weight_hh", dtype, SHAPE(sums, width)));
        TRY(check_tensor(call, p.b_ih, "a bias_ih", dtype, SHAPE(sums)));
        TRY(check_tensor(call, p.b_hh, "a bias_hh", dtype, SHAPE(sums)));
        TRY(check_tensor(call, p.w_hr, "a weight_hr", dtype, SHAPE(width, size)));
    }
    return TN_OK;
}

static tn_status read_arguments(Recurrence *r, const Call *call, const RecurrentArgs *args) {
    const Cell *cell = cell_of(call->op);
    *r = (Recurrence){cell,
                      args->input->view,
                      args->hx,
                      cell->has_cell_state ? args->cx : NULL,
                      args->params,
                      args->num_layers,
                      args->bidirectional ? 2 : 1,
                      .has_biases = args->has_biases};
    if (!is_floating(r->input.dtype) || r->input.shape.rank != 3)
        return FAIL(is_floating(r->input.dtype) ? TN_ERROR_SHAPE : TN_ERROR_DTYPE,
                    "'input' is %s, not floating and of 3 dims", view_text(&r->input).chars);
    if (args->batch_first) view_transpose(&r->input, 0, 1);
    if (r->input.shape.sizes[0] == 0) return FAIL(TN_ERROR_SHAPE, "the sequences have no steps");
    if (r->hidden->view.shape.rank != 3 || (r->cell_state && r->cell_state->view.shape.rank != 3))
        return FAIL(TN_ERROR_SHAPE, "a state must be [layers * directions, batch, size]");
    r->projects = r->cell_state &&
                  size_from_end(&r->cell_state->view, 1) != size_from_end(&r->hidden->view, 1);
    const int64_t each = r->directions * params_per_layer(r);
    if (r->params.count % each || r->params.count / each != r->layers)
        return FAIL(TN_ERROR_ARGUMENT,
                    "'params' has %d tensors, not %" PRId64 " for each of %" PRId64 " layers",
                    r->params.count, each, r->layers);
    return check_tensors(call, r);
}

static tn_status define_recurrent(Call *call, const void *arguments) {
    const RecurrentArgs *args = arguments;
    Recurrence recurrence;
    RecurrentResults found;
    TRY(read_arguments(&recurrence, call, args));
    TRY(run_layers(call, &found, &recurrence));

    if (args->batch_first) view_transpose(&found.output, 0, 1);
    const View *sources[] = {&found.output, &found.hidden, &found.cell_state};
    const int count = recurrence.cell_state ? 3 : 2;
    View results[COUNT_OF(sources)];
    for (int i = 0; i < count; i++)
        TRY(call_result(call, &results[i], i,
                        (ResultSpec){&sources[i]->shape, recurrence.input.dtype,
                                     stride_order_of(sources[i]), TAKES_ANY}));
    for (int i = 0; i < count; i++)
        TRY(launch_convert(call, &results[i], sources[i]));
    return TN_OK;
}

/* Every weight meets every step of every sample. */
static tn_cost recurrent_cost(const FinishedCall *call) {
    const RecurrentArgs *args = call->arguments;
    double weights = 0;
    for (int i = 0; i < args->params.count; i++)
        weights +=
            trailing_size(args->params.values[i], 1) * trailing_size(args->params.values[i], 2);
    return cost_of_multiply_adds(call, weights * trailing_size(args->input, 2) *
                                           trailing_size(args->input, 3));
}

static const tn_workload_shape_info sequences_shape = {"TxBxIxH",
                                                       4,
                                                       {(const int64_t[]){32, 16, 128, 256}, 4},
                                                       {(const int64_t[]){64, 64, 512, 1024}, 4}};

#define LAYER_ARGUMENTS(rows)                                                                      \
    SIZED("input", "abc", NORMAL), SIZED("hx", "1bd", NORMAL),                                     \
        SIZED("params.0", rows "c", WEIGHTS), SIZED("params.1", rows "d", WEIGHTS),                \
        SIZED("params.2", rows, WEIGHTS), SIZED("params.3", rows, WEIGHTS)

static const tn_workload_info lstm_workload = {
    &sequences_shape, ARGUMENTS(LAYER_ARGUMENTS("dx4"), SIZED("cx", "1bd", NORMAL))};
static const tn_workload_info gru_workload = {&sequences_shape, ARGUMENTS(LAYER_ARGUMENTS("dx3"))};
static const tn_workload_info rnn_workload = {&sequences_shape, ARGUMENTS(LAYER_ARGUMENTS("d"))};

/* Small weights, since large ones make the recurrence chaotic. */
static void put_param(const Sampler *s, int *count, Shape shape) {
    char name[32];
    (void)snprintf(name, sizeof name, "params.%d", (*count)++);
    put_between(s, name, shape, s->dtype, -0.5, 0.5);
}

static void draw_recurrent(const Sampler *s) {
    const Cell *cell = cell_of(s->op);
    const int64_t steps = sample_int(s, 1, 3), batch = sample_int(s, 1, 3),
                  features = sample_int(s, 1, 9), size = sample_int(s, 2, 5),
                  width = size - (cell->has_cell_state && sample_one_in(s, 3)),
                  sums = cell->gates * size, directions = 1 + put_flag(s, "bidirectional"),
                  layers = directions == 1 ? sample_int(s, 1, 2) : 1;
    const bool has_biases = layers * directions == 1;
    put_text(s, "num_layers", "%" PRId64, layers);
    put_text(s, "has_biases", has_biases ? "true" : "false");
    put_floats(s, "input",
               put_flag(s, "batch_first") ? SHAPE(batch, steps, features)
                                          : SHAPE(steps, batch, features));
    put_floats(s, "hx", SHAPE(layers * directions, batch, width));
    if (cell->has_cell_state) put_floats(s, "cx", SHAPE(layers * directions, batch, size));
    for (int i = 0, count = 0; i < layers * directions; i++) {
        put_param(s, &count, SHAPE(sums, i < directions ? features : directions * width));
        put_param(s, &count, SHAPE(sums, width));
        for (int bias = 0; has_biases && bias < 2; bias++)
            put_param(s, &count, SHAPE(sums));
        if (width != size) put_param(s, &count, SHAPE(width, size));
    }
}

/* What the four ops have in common. */
#define RECURRENT_INFO                                                                             \
    AUTOCAST(TO_16_BITS, TO_16_BITS), .rounding = TN_ROUNDS, .noise = TN_NOISE_SATURATING
#define RECURRENT_OP                                                                               \
    .define = define_recurrent, .cost = recurrent_cost, .draw_sample = draw_recurrent,             \
    .params = recurrent_params

const Op op_lstm = {
    .info = {"lstm", "LSTM layers: the output, and the last hidden and cell states", 3,
             .aten = "lstm", RECURRENT_INFO, .workload = &lstm_workload},
    RECURRENT_OP,
    .param_count = COUNT_OF(recurrent_params),
};

const Op op_gru = {
    .info = {"gru", "GRU layers: the output, and the last hidden states", 2, .aten = "gru",
             RECURRENT_INFO, .workload = &gru_workload},
    RECURRENT_OP,
    .param_count = COUNT_OF(recurrent_params) - 1,
};

const Op op_rnn_tanh = {
    .info = {"rnn_tanh", "Elman layers with tanh: the output, and the last hidden states", 2,
             .aten = "rnn_tanh", RECURRENT_INFO, .workload = &rnn_workload},
    RECURRENT_OP,
    .param_count = COUNT_OF(recurrent_params) - 1,
};

const Op op_rnn_relu = {
    .info = {"rnn_relu", "the same with relu", 2, .aten = "rnn_relu", RECURRENT_INFO,
             .workload = &rnn_workload},
    RECURRENT_OP,
    .param_count = COUNT_OF(recurrent_params) - 1,
};

static tn_status run(const Op *op, const tn_context *context, tn_tensor **const *slots,
                     RecurrentArgs args, tn_rnn_layers layers) {
    args.params = layers.params;
    args.has_biases = layers.has_biases;
    args.num_layers = layers.num_layers;
    args.bidirectional = layers.bidirectional;
    args.batch_first = layers.batch_first;
    return dispatch(op, context, slots, &args);
}

tn_status tn_lstm(const tn_context *context, tn_tensor **out, tn_tensor **hy, tn_tensor **cy,
                  const tn_tensor *input, const tn_tensor *hx, const tn_tensor *cx,
                  tn_rnn_layers layers) {
    return run(&op_lstm, context, (tn_tensor * *[]){out, hy, cy},
               (RecurrentArgs){input, hx, .cx = cx}, layers);
}

tn_status tn_gru(const tn_context *context, tn_tensor **out, tn_tensor **hy, const tn_tensor *input,
                 const tn_tensor *hx, tn_rnn_layers layers) {
    return run(&op_gru, context, (tn_tensor * *[]){out, hy}, (RecurrentArgs){input, .hx = hx},
               layers);
}

tn_status tn_rnn_tanh(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                      const tn_tensor *input, const tn_tensor *hx, tn_rnn_layers layers) {
    return run(&op_rnn_tanh, context, (tn_tensor * *[]){out, hy}, (RecurrentArgs){input, .hx = hx},
               layers);
}

tn_status tn_rnn_relu(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                      const tn_tensor *input, const tn_tensor *hx, tn_rnn_layers layers) {
    return run(&op_rnn_relu, context, (tn_tensor * *[]){out, hy}, (RecurrentArgs){input, .hx = hx},
               layers);
}

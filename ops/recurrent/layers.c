#include "ops/recurrent/layers.h"

#include "ops/pointwise/launch.h"
#include "ops/recurrent/plan.h"

#include <tenon/nn.h>
#include <tenon/ops.h>

enum { MOST_PARAMS = sizeof(LayerParams) / sizeof(const tn_tensor *) };

/* What all layers share, so that the memory does not grow with their number. */
typedef struct Workspace {
    const Recurrence *recurrence;
    MatmulContext matmuls, hidden_matmuls;
    CellStyle style;
    tn_dtype dtype;
    View from_input, from_hidden, unprojected;
    tn_tensor **converted[MOST_PARAMS];
} Workspace;

LayerParams params_at(const Recurrence *recurrence, int64_t index) {
    const int count = params_per_layer(recurrence);
    const tn_tensor *const *own = recurrence->params.values + index * count;
    return (LayerParams){own[0], own[1], recurrence->has_biases ? own[2] : NULL,
                         recurrence->has_biases ? own[3] : NULL,
                         recurrence->projects ? own[count - 1] : NULL};
}

static View entry_of(View view, int64_t index) {
    view_narrow(&view, 0, index, 1);
    view_remove_dim(&view, 0);
    return view;
}

/* Points `tensor` at a copy in `dtype` if it has another. The copy replaces the one in `slot`. */
static tn_status convert(const Call *call, const tn_tensor **tensor, tn_tensor **slot,
                         tn_dtype dtype) {
    if (!*tensor || (*tensor)->view.dtype == dtype) return TN_OK;
    tn_tensor *copy = NULL;
    TRY(tn_to(call->context, &copy, *tensor, dtype));
    tn_tensor_release(*slot);
    *tensor = *slot = copy;
    return TN_OK;
}

/* Autocast leaves lists as they are, so their tensors first take the input's dtype here. */
static tn_status prepare(const Call *call, const tn_tensor **tensor, const Workspace *w, int slot) {
    TRY(convert(call, tensor, w->converted[slot], w->recurrence->input.dtype));
    return convert(call, tensor, w->converted[slot], w->dtype);
}

static tn_status prepare_params(const Call *call, LayerParams *p, const Workspace *w) {
    const tn_tensor **each[MOST_PARAMS] = {&p->w_ih, &p->w_hh, &p->b_ih, &p->b_hh, &p->w_hr};
    for (int i = 0; i < MOST_PARAMS; i++)
        TRY(prepare(call, each[i], w, i));
    return TN_OK;
}

static tn_status copy_state(Call *call, View *copy, const tn_tensor *state, const Workspace *w) {
    TRY(prepare(call, &state, w, 0));
    TRY(call_temporary(call, copy, &state->view.shape, row_major(3), w->dtype));
    return call_copy(call, copy, &state->view);
}

static tn_status project(const MatmulContext *matmuls, View output, View input,
                         const tn_tensor *weight, const tn_tensor *bias) {
    tn_tensor *result = AS_TENSOR(output);
    return tn_linear(&matmuls->context, &result, AS_TENSOR(input), weight, bias);
}

/* cuDNN's gated cells add the biases themselves. */
static void defer_biases(CellStep *step, LayerParams *p, const Workspace *w) {
    if (w->style == CELL_PLAIN || w->dtype != TN_FLOAT32 || w->recurrence->cell->gates == 1) return;
    step->input_bias = p->b_ih;
    step->hidden_bias = p->b_hh;
    p->b_ih = p->b_hh = NULL;
}

/* `index` counts the directions of all layers. The states start as the initial ones. */
static tn_status run_direction(const Call *call, const RecurrentResults *results, View input,
                               int64_t index, const Workspace *w) {
    const Recurrence *recurrence = w->recurrence;
    const int64_t steps = input.shape.sizes[0], width = size_from_end(&results->hidden, 1),
                  is_reverse = index % recurrence->directions;
    LayerParams p = params_at(recurrence, index);
    TRY(prepare_params(call, &p, w));
    CellStep step = {.from_hidden = w->from_hidden, .style = w->style};
    defer_biases(&step, &p, w);
    TRY(project(&w->matmuls, w->from_input, input, p.w_ih, p.b_ih));

    View outputs = results->output;
    view_narrow(&outputs, 2, is_reverse * width, width);
    const View last_hidden = entry_of(results->hidden, index);
    step.hidden = last_hidden;
    if (recurrence->cell_state) step.cell_state = entry_of(results->cell_state, index);
    for (int64_t i = 0; i < steps; i++) {
        const int64_t t = is_reverse ? steps - 1 - i : i;
        const View output = entry_of(outputs, t);
        step.from_input = entry_of(w->from_input, t);
        step.output = p.w_hr ? w->unprojected : output;
        TRY(project(&w->hidden_matmuls, step.from_hidden, step.hidden, p.w_hh, p.b_hh));
        TRY(recurrence->cell->step(call, &step));
        if (p.w_hr) TRY(project(&w->matmuls, output, step.output, p.w_hr, NULL));
        step.hidden = output;
    }
    return call_copy(call, &last_hidden, &step.hidden);
}

static tn_status allocate(Call *call, View *view, Shape shape, const Workspace *w) {
    TRY(shape_check(&shape));
    return call_temporary(call, view, &shape, row_major(shape.rank), w->dtype);
}

tn_status run_layers(Call *call, RecurrentResults *results, const Recurrence *recurrence) {
    View input = recurrence->input, outputs[2];
    Workspace w = {recurrence, .dtype = recurrent_dtype(call, input.dtype)};
    w.style = cell_style(call, recurrence);
    TRY(recurrent_context(&w.matmuls, call, recurrence));
    TRY(hidden_context(&w.hidden_matmuls, call, recurrence));
    for (int i = 0; i < MOST_PARAMS; i++)
        w.converted[i] = call_slot(call);
    TRY(ensure_dtype(call, &input, w.dtype));
    TRY(copy_state(call, &results->hidden, recurrence->hidden, &w));
    if (recurrence->cell_state)
        TRY(copy_state(call, &results->cell_state, recurrence->cell_state, &w));

    const int64_t steps = input.shape.sizes[0], batch = input.shape.sizes[1],
                  sums = recurrence->params.values[0]->view.shape.sizes[0],
                  width = recurrence->directions * size_from_end(&results->hidden, 1);
    TRY(allocate(call, &w.from_input, (Shape){3, {steps, batch, sums}}, &w));
    TRY(allocate(call, &w.from_hidden, (Shape){2, {batch, sums}}, &w));
    TRY(allocate(call, &w.unprojected, (Shape){2, {batch, sums / recurrence->cell->gates}}, &w));
    for (int64_t layer = 0; layer < recurrence->layers; layer++) {
        if (layer < 2) TRY(allocate(call, &outputs[layer], (Shape){3, {steps, batch, width}}, &w));
        results->output = outputs[layer % 2];
        for (int64_t d = 0; d < recurrence->directions; d++)
            TRY(run_direction(call, results, input, layer * recurrence->directions + d, &w));
        input = results->output;
    }
    return TN_OK;
}

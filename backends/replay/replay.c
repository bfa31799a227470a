#include "backends/replay/replay.h"

#include "dispatch/promotion.h"
#include "functions/traits.h"

const Rule sum_rule = {STEP_SUM, STEP_SUM, BLEND_SUM, BLEND_SUM, 1};
const Rule product_rule = {STEP_PRODUCT, STEP_PRODUCT, BLEND_PRODUCT, BLEND_PRODUCT, 1};
const Rule squares_rule = {STEP_SQUARES, STEP_SQUARES, BLEND_SUM, BLEND_SUM, 1};
const Rule pair_rule = {STEP_PAIR, STEP_PAIR, BLEND_PAIR, BLEND_PAIR, 2};
const Rule welford_rule = {STEP_WELFORD, STEP_WELFORD, BLEND_CHAN, BLEND_CHAN, 3};

Replay replay_start(Launch *launch, tn_status *status, tn_dtype dtype, Fusion fma,
                    MathLibrary math) {
    *status = TN_OK;
    return (Replay){launch, NULL, status, value_type(dtype), fma & FUSES_RESULTS, .math = math};
}

Replay as_wide_as_accumulator(Replay replay) {
    const tn_dtype accumulator = replay.launch->accumulator;
    return accumulator == TN_FLOAT64 || accumulator == TN_FLOAT80 ? in_dtype(replay, TN_FLOAT64)
                                                                  : replay;
}

Elements operand_elements(const Loop *loop, int operand) {
    const Operand *source = &loop->operands[operand];
    Elements elements = {source->data, source->dtype, .rank = loop->rank};
    for (int d = 0; d < loop->rank; d++) {
        elements.sizes[d] = loop->sizes[d];
        elements.strides[d] = source->strides[d];
    }
    return elements;
}

Elements repeated(Elements elements, int64_t times) {
    if (times == 1 || !elements.data) return elements;
    for (int d = elements.rank++; d > 0; d--) {
        elements.sizes[d] = elements.sizes[d - 1];
        elements.strides[d] = elements.strides[d - 1];
    }
    elements.sizes[0] = times;
    elements.strides[0] = 0;
    return elements;
}

Elements temporary(Replay replay, int64_t count) {
    void *memory = NULL;
    if (*replay.status == TN_OK)
        *replay.status =
            replay.launch->scratch(replay.launch, &memory, count * dtype_size(replay.dtype));
    return dense(memory, replay.dtype, count);
}

static void run_step(Replay replay, Family family, tn_dtype value_dtype, const void *step) {
    if (*replay.status == TN_OK)
        *replay.status =
            launch_on(replay.launch->executor, replay.launch, family, value_dtype, step);
}

static int input_count(Function function) {
    return function_table[function].inputs + function_table[function].scalars;
}

/* Double's functions, rounded once more, are as good as correctly rounded floats. */
static bool needs_double(Replay replay, Function function) {
    const FunctionInfo *info = &function_table[function];
    if (replay.math == MATH_PORTABLE) return info->traits->is_portable_in_double;
    return replay.math == MATH_ROUNDED && info->flags & CALLS_MATH;
}

void map_into(Replay replay, Elements output, Function function, const Elements *inputs) {
    if (!output.data) return;
    Map map;
    map.function = function;
    map.fused = replay.fused;
    map.math = replay.math;
    map.begin = replay.begin;
    map.end = replay.end ? replay.end : element_count(&output);
    map.input_count = input_count(function);
    map.output = output;
    for (int i = 0; i < map.input_count; i++)
        map.inputs[i] = inputs[i];
    run_step(replay, FAMILY_MAP,
             needs_double(replay, function) ? TN_FLOAT64 : value_type(replay.dtype), &map);
}

Elements mapped(Replay replay, Function function, const Elements *inputs) {
    int64_t count = 1;
    for (int i = 0; i < input_count(function); i++)
        count = max_i64(count, element_count(&inputs[i]));
    const Elements result = temporary(replay, count);
    map_into(replay, result, function, inputs);
    return result;
}

static int64_t next_multiple(int64_t position, int64_t period, int64_t limit) {
    return period ? min_i64(round_down(position, period) + period, limit) : limit;
}

bool next_stretch(Stretch *stretch, Tails tails, int64_t count) {
    const int64_t begin = stretch->end;
    const int64_t cut = next_multiple(begin, tails.row, next_multiple(begin, tails.piece, count));
    const int64_t whole = tails.group ? round_down(cut - begin, tails.group) : count - begin;
    *stretch = (Stretch){begin, whole > 0 ? begin + whole : cut, whole == 0};
    return begin < count;
}

Replay within(Replay replay, Stretch stretch, int64_t length) {
    replay.begin = stretch.begin * length;
    replay.end = stretch.end * length;
    if (stretch.is_tail && replay.math == MATH_SLEEF) replay.math = MATH_LIBM;
    return replay;
}

static Folding start_folding(Replay replay, Rule rule, Elements input, Elements starts) {
    return (Folding){
        .rule = rule,
        .order = replay.sums->order,
        .accumulator = replay.sums->accumulator,
        .fused = replay.sums->fma & FUSES_SUMS,
        .input = input,
        .starts = starts,
        .centres = number(0),
        .survivors = 1,
    };
}

Folding folding_of(Replay replay, Rule rule, const Reduction *reduction) {
    return start_folding(replay, rule, operand_elements(&reduction->reduced, 0),
                         operand_elements(&reduction->kept, 1));
}

Folding folding_of_rows(Replay replay, Rule rule, Elements dense_rows, int64_t length) {
    const tn_dtype dtype = dense_rows.dtype;
    return start_folding(
        replay, rule, dense(dense_rows.data, dtype, length),
        spaced(NULL, dtype, element_count(&dense_rows) / length, length * dtype_size(dtype)));
}

Folded folded(Replay replay, Folding folding) {
    const tn_dtype value_dtype =
        is_16_bit_float(folding.accumulator) ? TN_FLOAT32 : folding.accumulator;
    Elements results[MAX_PARTS] = {number(0), number(0), number(0)};
    folding.result_dtype =
        value_dtype == TN_FLOAT32 && folding.order.join != JOIN_IN_DOUBLE ? TN_FLOAT32 : TN_FLOAT64;
    for (int part = 0; part < folding.rule.parts; part++) {
        results[part] = temporary(in_dtype(replay, folding.result_dtype),
                                  element_count(&folding.starts) * folding.survivors);
        folding.results[part] = results[part].data;
    }
    run_step(replay, FAMILY_FOLD, value_dtype, &folding);
    return (Folded){results[0], results[1], results[2]};
}

void reduce_natively(Replay replay, tn_dtype value_dtype, const Reduction *reduction) {
    if (*replay.status == TN_OK)
        *replay.status =
            launch_on(replay.launch->native, replay.launch, FAMILY_REDUCE, value_dtype, reduction);
}

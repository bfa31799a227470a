#include "backends/replay/replay.h"

#include "dispatch/promotion.h"
#include "functions/traits.h"

const Reducer sum_reducer = {UPDATE_SUM, UPDATE_SUM, COMBINE_SUM, COMBINE_SUM, 1};
const Reducer product_reducer = {UPDATE_PRODUCT, UPDATE_PRODUCT, COMBINE_PRODUCT, COMBINE_PRODUCT,
                                 1};
const Reducer squares_reducer = {UPDATE_SQUARES, UPDATE_SQUARES, COMBINE_SUM, COMBINE_SUM, 1};
const Reducer pair_reducer = {UPDATE_PAIR, UPDATE_PAIR, COMBINE_PAIR, COMBINE_PAIR, 2};
const Reducer welford_reducer = {UPDATE_WELFORD, UPDATE_WELFORD, COMBINE_CHAN, COMBINE_CHAN, 3};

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

bool next_segment(Segment *segment, Tails tails, int64_t count) {
    const int64_t begin = segment->end;
    const int64_t cut = next_multiple(begin, tails.row, next_multiple(begin, tails.piece, count));
    const int64_t whole = tails.group ? round_down(cut - begin, tails.group) : count - begin;
    *segment = (Segment){begin, whole > 0 ? begin + whole : cut, whole == 0};
    return begin < count;
}

Replay within(Replay replay, Segment segment, int64_t length) {
    replay.begin = segment.begin * length;
    replay.end = segment.end * length;
    if (segment.is_tail && replay.math == MATH_SLEEF) replay.math = MATH_LIBM;
    return replay;
}

static PlannedReduction start_reduction(Replay replay, Reducer reducer, Elements input,
                                        Elements starts) {
    return (PlannedReduction){
        .reducer = reducer,
        .order = replay.sums->order,
        .accumulator = replay.sums->accumulator,
        .fused = replay.sums->fma & FUSES_SUMS,
        .input = input,
        .starts = starts,
        .centres = number(0),
        .survivors = 1,
    };
}

PlannedReduction planned_reduction(Replay replay, Reducer reducer, const Reduction *reduction) {
    return start_reduction(replay, reducer, operand_elements(&reduction->reduced, 0),
                           operand_elements(&reduction->kept, 1));
}

PlannedReduction row_reduction(Replay replay, Reducer reducer, Elements dense_rows,
                               int64_t length) {
    const tn_dtype dtype = dense_rows.dtype;
    return start_reduction(
        replay, reducer, dense(dense_rows.data, dtype, length),
        spaced(NULL, dtype, element_count(&dense_rows) / length, length * dtype_size(dtype)));
}

Reduced reduced(Replay replay, PlannedReduction planned) {
    const tn_dtype value_dtype =
        is_16_bit_float(planned.accumulator) ? TN_FLOAT32 : planned.accumulator;
    Elements results[MAX_PARTS] = {number(0), number(0), number(0)};
    planned.result_dtype =
        value_dtype == TN_FLOAT32 && planned.order.join != JOIN_IN_DOUBLE ? TN_FLOAT32 : TN_FLOAT64;
    for (int part = 0; part < planned.reducer.parts; part++) {
        results[part] = temporary(in_dtype(replay, planned.result_dtype),
                                  element_count(&planned.starts) * planned.survivors);
        planned.results[part] = results[part].data;
    }
    run_step(replay, FAMILY_PLANNED_REDUCE, value_dtype, &planned);
    return (Reduced){results[0], results[1], results[2]};
}

void reduce_natively(Replay replay, tn_dtype value_dtype, const Reduction *reduction) {
    if (*replay.status == TN_OK)
        *replay.status =
            launch_on(replay.launch->native, replay.launch, FAMILY_REDUCE, value_dtype, reduction);
}

#include "tools/explain/spread.h"

#include "tools/explain/noise.h"
#include "tools/explain/terms.h"

/* A call on the CPU in float64, whose operands can be changed in place. */
typedef struct WideCall {
    Prepared prepared;
    int count;
    Label *names;
    WideValues *operands;
} WideCall;

static WideCall widen_call(Study *study) {
    const tn_call *own = prepare(study, &(Setup){.words = {"cpu"}}).call;
    WideCall wide = {.prepared = prepare(study, &wide_setup)};
    int64_t total = 0;
    for (Argument input = {0}; next_floating_input(&input, own);)
        total++;
    wide.names = new_memory(study, total, sizeof *wide.names);
    wide.operands = new_memory(study, total, sizeof *wide.operands);
    for (Argument input = {0}; next_floating_input(&input, own);) {
        const tn_tensor *operand = input.tensor;
        const tn_ints shape = tn_tensor_shape(operand);
        const int64_t count = tn_tensor_numel(operand);
        double *values = new_memory(study, count, sizeof *values);
        tn_tensor **copy = new_tensor_slot(study);
        require(study,
                tn_to_host(NULL, values, (size_t)count * sizeof *values, operand, TN_FLOAT64));
        require(study, tn_wrap(copy, values, shape, TN_NO_INTS, TN_FLOAT64, tn_cpu(), NULL, NULL));
        require(study, tn_call_set_tensor(wide.prepared.call, input.name.chars, *copy));
        wide.names[wide.count] = input.name;
        wide.operands[wide.count++] =
            (WideValues){values, count, shape.count ? shape.values[shape.count - 1] : 1,
                         tn_dtype_describe(tn_tensor_dtype(operand))};
    }
    return wide;
}

/* False if the op has no float64 form. */
static bool run_sample(Study *study, Outcome *sample, const Truth *truth, const NoisyCall *call,
                       NoiseSource *source) {
    const Mark begin = mark_holdings(study);
    WideCall wide = widen_call(study);
    for (int i = 0; i < wide.count; i++) {
        WideValues operand = wide.operands[i];
        /* A call that is asked for a wider result computes in that. */
        if (operand.format->epsilon > truth->formats[0]->epsilon && truth->formats[0]->epsilon > 0)
            operand.format = truth->formats[0];
        perturb_operand(source, call, wide.names[i].chars, operand);
    }
    const bool ran = wide.count > 0 && truth->formats[0]->kind == TN_KIND_FLOAT &&
                     try_prepared(study, sample, wide.prepared);
    for (int o = 0; ran && o < sample->count; o++) {
        const Output *output = &sample->outputs[o];
        const WideValues result = {(double *)output->doubles, output->count, 1, truth->formats[o]};
        if (output->dtype == TN_FLOAT64)
            perturb_result(source, call, result,
                           wide.operands[0].count == output->count ? wide.operands[0].values
                                                                   : NULL);
    }
    drop_holdings(study, begin, ran ? sample->begin : INT64_MAX);
    return ran;
}

static void add_run(Study *study, SoundRuns *sound, Setup setup) {
    sound->count += try_setup(study, &sound->outcomes[sound->count], &setup);
}

/* Some processors read subnormal inputs as zero. None does so with float16. */
static void add_flushed_run(Study *study, SoundRuns *sound) {
    const Mark mark = mark_holdings(study);
    const WideCall wide = widen_call(study);
    bool has_flushed = false;
    for (const WideValues *operand = wide.operands; operand < wide.operands + wide.count;
         operand++) {
        const double least = tn_dtype_describe(operand->format->opmath)->smallest_normal;
        for (double *x = operand->values; x < operand->values + operand->count; x++)
            if (*x != 0 && fabs(*x) < least) *x = copysign(0, *x), has_flushed = true;
    }
    Outcome *outcome = &sound->outcomes[sound->count];
    const bool ran = has_flushed && try_prepared(study, outcome, wide.prepared);
    drop_holdings(study, mark, ran ? outcome->begin : INT64_MAX);
    sound->count += ran;
}

/* Any fused kernel may round its probabilities to 16 bits, also where PyTorch has none. */
static void add_fused_attention(Study *study, SoundRuns *sound, const Truth *truth) {
    const NoisyCall call = {ATTENTION, .terms = 1};
    NoiseSource source = {0};
    Outcome *sample = &sound->outcomes[sound->count];
    if (truth->formats[0]->size > 2 || !run_sample(study, sample, truth, &call, &source)) return;
    double *values = (double *)sample->outputs[0].doubles;
    for (int64_t i = 0; i < sample->outputs[0].count; i++) {
        const double wanted = value_at(truth->outcome.outputs, i);
        values[i] =
            wanted + (values[i] - wanted) / NOISE_GAIN / 2; /* they round about half as much */
    }
    sound->count++;
}

SoundRuns find_sound_runs(Study *study, const Truth *truth, const Outcome *cpu,
                          const Outcome *gpu) {
    const bool has_gemm = tn_plan_has(gpu->plan, "slices"),
               has_reduction = !has_gemm && tn_plan_has(gpu->plan, "order");
    SoundRuns sound = {{*cpu, *gpu}, .count = 2};
    if (is_attention(study)) {
        add_fused_attention(study, &sound, truth);
    } else if (has_gemm) {
        add_run(study, &sound,
                with_setting(default_gpu, "plan.slices=8,plan.slice_multiple=32,"
                                          "plan.partial_sums=rounded,plan.bias=after_rounding"));
    } else if (has_reduction) {
        add_run(study, &sound, setup_of("cpu,profile=torch,isa=avx2,threads=1"));
        add_run(study, &sound, setup_of("sim:a100,cudnn=false"));
    }
    sound.usual = sound.count;
    if (has_reduction && gpu->accumulator && tn_dtype_describe(gpu->accumulator)->size > 2) {
        const Setup serial = with_setting(default_gpu, "plan.order=serial,plan.fma=none");
        add_run(study, &sound, serial);
        add_run(study, &sound, with_setting(serial, "plan.formula=cpu_two_pass"));
    }
    add_flushed_run(study, &sound);
    return sound;
}

static bool allows_tf32(Study *study, const Outcome *gpu) {
    if (!tn_plan_has(gpu->plan, "slices")) return false;
    const Mark mark = mark_holdings(study);
    Label value;
    require(study, tn_context_get(prepare(study, &default_gpu).context, value.chars,
                                  sizeof value.chars, tf32_setting(study)));
    drop_since(study, mark);
    return strcmp(value.chars, "true") == 0;
}

Spread find_spread(Study *study, const Truth *truth, const SoundRuns *sound, bool assumes_tf32) {
    const Outcome *gpu = &sound->outcomes[1];
    const NoisyCall call = {study->op, longest_sum(study, gpu),
                            assumes_tf32 || allows_tf32(study, gpu)};
    const int count = truth->outcome.count;
    Spread spread = {.truth = truth};
    announce(study, "measuring each element's rounding noise");
    for (int o = 0; o < count; o++) {
        const Output *output = &truth->outcome.outputs[o];
        spread.envelopes[o] = envelope_create(new_memory(study, 1, envelope_size(output->count)),
                                              output, truth->formats[o]);
    }
    NoiseSource source = {0};
    Outcome sample;
    for (int i = 0; i < NOISE_SAMPLES && run_sample(study, &sample, truth, &call, &source); i++) {
        for (int o = 0; o < count; o++)
            envelope_add_sample(spread.envelopes[o], &sample.outputs[o], source.roundoff);
        drop_outcome(study, &sample);
    }
    for (int i = 0; i < sound->count; i++)
        for (int o = 0; o < count; o++)
            envelope_add_sound(spread.envelopes[o], &sound->outcomes[i].outputs[o]);
    return spread;
}

Label find_fault(const Spread *spread, const Outcome *outcome) {
    const Outcome *truth = &spread->truth->outcome;
    Label fault = {""};
    for (int o = 0; o < truth->count && !fault.chars[0]; o++) {
        const Output *output = output_named(outcome, &truth->outputs[o].name);
        if (output) fault = describe_fault(spread->envelopes[o], output);
    }
    return fault;
}

/* A statistical estimate, from inputs that are changed at random. */
double find_condition(Study *study, const Truth *truth) {
    const double jitter = 0x1p-30, typical_jitter = jitter / sqrt(3);
    Setup jittered = wide_setup;
    jittered.jitter = jitter;
    const Mark mark = mark_holdings(study);
    Outcome before, after;
    double change = 0, size = 0;
    const bool ran = try_setup(study, &before, &wide_setup) &&
                     try_setup(study, &after, &jittered) && before.outputs[0].dtype == TN_FLOAT64;
    for (int64_t i = 0; ran && i < before.outputs[0].count; i++) {
        const double x = before.outputs[0].doubles[i] / truth->scales[0];
        const double difference = after.outputs[0].doubles[i] / truth->scales[0] - x;
        if (!isfinite(difference)) continue;
        change += difference * difference;
        size += x * x;
    }
    drop_since(study, mark);
    return size > 0 ? sqrt(change / size) / typical_jitter : (double)NAN;
}

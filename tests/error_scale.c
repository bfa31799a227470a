#include "tests/error_scale.h"

#include "tests/draw.h"

/* In one trial the changes may cancel too. A fraction this large survives rounding to bfloat16. */
enum { TRIALS = 6, PARTS_PER_WHOLE = 16 };

typedef struct Outputs {
    const tn_tensor *results[TN_MAX_RESULTS], *updated[MOST_ARGUMENTS];
} Outputs;

static void perturb(tn_tensor *tensor) {
    enum { STEPS = 64 };
    double *values = values_of(tensor);
    for (int64_t i = 0, count = tn_tensor_numel(tensor); i < count; i++)
        values[i] *= 1 + (double)draw_between(-STEPS, STEPS) / (STEPS * PARTS_PER_WHOLE);
    filled(tensor, values);
}

static Outputs run_exactly(const SampleCall *sample, bool perturbed) {
    const SampleCall copy = copy_sample(sample, tn_exact());
    for (int i = 0; perturbed && i < copy.count; i++) {
        tn_tensor *tensor = copy.arguments[i].tensor;
        if (tensor && tn_dtype_describe(tn_tensor_dtype(tensor))->kind == TN_KIND_FLOAT)
            perturb(tensor);
    }
    tn_call *call = make_call(&copy, tn_exact());
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    Outputs outputs = {0};
    OK(tn_call_run(NULL, results, call));
    for (int i = 0; i < sample->op->result_count; i++)
        outputs.results[i] = *slot() = results[i];
    for (int i = 0; i < copy.count; i++)
        if (tn_call_updates(call, copy.arguments[i].name))
            outputs.updated[i] = copy.arguments[i].tensor;
    tn_call_release(call);
    return outputs;
}

static double *magnitudes(const tn_tensor *truth) {
    if (!truth) return NULL;
    double *scales = values_of(truth);
    const double least = tn_dtype_describe(tn_tensor_dtype(truth))->smallest_normal;
    for (int64_t i = 0, count = tn_tensor_numel(truth); i < count; i++)
        scales[i] = isfinite(scales[i]) ? fmax(fabs(scales[i]), least) : 0;
    return scales;
}

static void widen(double *scales, const tn_tensor *truth, const tn_tensor *moved) {
    if (!truth) return;
    const double *before = values_of(truth), *after = values_of(moved);
    for (int64_t i = 0, count = tn_tensor_numel(truth); i < count; i++)
        if (isfinite(after[i] - before[i]))
            scales[i] = fmax(scales[i], PARTS_PER_WHOLE * fabs(after[i] - before[i]));
}

ErrorScales error_scales(const SampleCall *sample) {
    const Outputs truth = run_exactly(sample, false);
    ErrorScales scales;
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        scales.results[i] = magnitudes(truth.results[i]);
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        scales.updated[i] = magnitudes(truth.updated[i]);
    for (int trial = 0; trial < TRIALS; trial++) {
        const Outputs moved = run_exactly(sample, true);
        for (int i = 0; i < TN_MAX_RESULTS; i++)
            widen(scales.results[i], truth.results[i], moved.results[i]);
        for (int i = 0; i < MOST_ARGUMENTS; i++)
            widen(scales.updated[i], truth.updated[i], moved.updated[i]);
    }
    return scales;
}

#include "tools/explain/spread.h"

static double error_at(const Truth *truth, int o, int64_t i, double value) {
    const double wanted = true_value(truth, o, i);
    if (same_value(value, wanted)) return 0;
    return isfinite(value) && isfinite(wanted) ? fabs(value - wanted) : (double)INFINITY;
}

static double largest_error(const Truth *truth, int o, const Outcome *outcome) {
    double largest = 0;
    for (int64_t i = 0; i < outcome->outputs[o].count; i++) {
        const double error = error_at(truth, o, i, value_at(&outcome->outputs[o], i));
        if (error > largest && isfinite(error)) largest = error;
    }
    return largest;
}

void widen_spread(Spread *spread, const Outcome *outcome) {
    const Truth *truth = spread->truth;
    for (int o = 0; o < truth->outcome.count; o++) {
        const Output *output = output_named(outcome, &truth->outcome.outputs[o].name);
        Noise *noise = &spread->noise[o];
        for (int64_t i = 0; output && i < output->count; i++) {
            const double error = error_at(truth, o, i, value_at(output, i));
            if (error <= noise->errors[i]) continue;
            noise->errors[i] = error;
            if (!isfinite(error)) continue;
            const double magnitude = fabs(true_value(truth, o, i)),
                         least = truth->formats[o]->smallest_normal;
            const double relative = error / (magnitude > least ? magnitude : least);
            if (error > noise->worst) noise->worst = error;
            if (relative > noise->relative) noise->relative = relative;
        }
    }
}

static void widen_by(Study *study, Spread *spread, Setup setup) {
    Outcome outcome;
    if (try_setup(study, &outcome, &setup)) widen_spread(spread, &outcome);
    drop_outcome(study, &outcome);
}

static void add_careless(Study *study, Spread *spread) {
    const Setup setup =
        with_setting(default_gpu, "plan.order=serial,plan.fma=none,plan.tensor_core=0");
    Outcome outcome;
    if (try_setup(study, &outcome, &setup))
        for (int o = 0; o < outcome.count; o++)
            spread->noise[o].careless = largest_error(spread->truth, o, &outcome);
    drop_outcome(study, &outcome);
}

/* A statistical estimate: how much more the results change than the inputs, changed at random. */
static void measure_condition(Study *study, Spread *spread, bool has_sums) {
    const Truth *truth = spread->truth;
    const double jitter = 0x1p-30, typical_jitter = jitter / sqrt(3);
    const Setup plain = {{"cpu"}, .widened = TN_FLOAT64},
                jittered = {{"cpu"}, .widened = TN_FLOAT64, .jitter = jitter};
    const Mark mark = mark_holdings(study);
    Outcome before, after;
    spread->condition = (double)NAN;
    const bool ran = try_setup(study, &before, &plain) && try_setup(study, &after, &jittered);
    for (int o = 0; ran && o < before.count && before.outputs[o].dtype == TN_FLOAT64; o++) {
        double change = 0, size = 0, largest = 0;
        for (int64_t i = 0; i < before.outputs[o].count; i++) {
            const double x = before.outputs[o].doubles[i] / truth->scales[o];
            const double difference = fabs(after.outputs[o].doubles[i] / truth->scales[o] - x);
            if (!isfinite(difference)) continue;
            change += difference * difference;
            size += x * x;
            if (difference > largest) largest = difference;
        }
        const double rounding = tn_dtype_describe(truth->formats[o]->opmath)->epsilon / 2;
        if (has_sums) spread->noise[o].sensitivity = largest * truth->scales[o] / jitter * rounding;
        if (o == 0 && size > 0) spread->condition = sqrt(change / size) / typical_jitter;
    }
    drop_since(study, mark);
}

Spread find_spread(Study *study, const Truth *truth, const Outcome *cpu, const Outcome *gpu) {
    const bool is_product = tn_plan_has(gpu->plan, "slices"),
               has_sums = is_product || tn_plan_has(gpu->plan, "order");
    Spread spread = {.truth = truth};
    for (int o = 0; o < truth->outcome.count; o++) {
        spread.noise[o].errors = new_memory(study, truth->outcome.outputs[o].count, sizeof(double));
        spread.noise[o].best = fmin(largest_error(truth, o, cpu), largest_error(truth, o, gpu));
    }
    widen_spread(&spread, cpu);
    widen_spread(&spread, gpu);
    measure_condition(study, &spread, has_sums);
    if (is_product) {
        widen_by(study, &spread,
                 with_setting(default_gpu, "plan.slices=8,plan.slice_multiple=32,plan.partial_sums="
                                           "rounded,plan.bias=after_rounding"));
    } else if (has_sums) {
        widen_by(study, &spread, setup_of("cpu,profile=torch,isa=avx2,threads=1"));
        widen_by(study, &spread, setup_of("sim:a100,cudnn=false"));
        add_careless(study, &spread);
    }
    return spread;
}

/* Where every element is accurate relative to itself, small ones are held to that. */
static bool is_relatively_accurate(const Spread *spread, int output) {
    return spread->noise[output].relative <= 32 * spread->truth->formats[output]->epsilon &&
           spread->noise[output].careless == 0;
}

double allowed_error(const Spread *spread, int output, int64_t i) {
    /* Other sound kernels stay within a few times these plans' errors. A careless order may go
     * further, but is excused only up to a point, unless its very bits are found. */
    enum { BEYOND_BEST = 16, BEYOND_WORST = 4, CARELESS_LIMIT = 48 };
    const Noise *noise = &spread->noise[output];
    const tn_dtype_info *format = spread->truth->formats[output];
    if (format->kind != TN_KIND_FLOAT) return noise->errors[i];
    const double wanted = fabs(true_value(spread->truth, output, i)),
                 rounding = ulp_at(wanted, format) / 2;
    const double best = fmax(noise->best, rounding);
    const double overall =
        fmax(fmax(BEYOND_BEST * best, BEYOND_WORST * fmax(noise->worst, noise->sensitivity)),
             fmin(BEYOND_WORST * noise->careless, CARELESS_LIMIT * best));
    if (!is_relatively_accurate(spread, output)) return overall;
    return fmin(overall, BEYOND_BEST * fmax(rounding, noise->relative * wanted));
}

bool is_beyond(const Spread *spread, int output, int64_t i, double value) {
    const double error = error_at(spread->truth, output, i, value);
    const bool leaves_range = isinf(spread->noise[output].errors[i]); /* also when done soundly */
    return error > 0 && !leaves_range && (isinf(error) || error > allowed_error(spread, output, i));
}

static double rounded_up(double x) {
    if (x <= 0) return 0;
    const double unit = pow(10, floor(log10(x)));
    return ceil(x / unit) * unit;
}

/* Two results may err in opposite directions. The large elements set rtol, and atol covers the
 * rest. */
void find_tolerance(const Spread *spread, double *rtol, double *atol) {
    const Truth *truth = spread->truth;
    const double margin = 2.5;
    *rtol = *atol = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int o = 0; o < truth->outcome.count; o++) {
            const Noise *noise = &spread->noise[o];
            const tn_dtype_info *format = truth->formats[o];
            if (format->kind != TN_KIND_FLOAT) continue;
            const double large = noise->relative <= 32 * format->epsilon ? format->smallest_normal
                                                                         : truth->scales[o] / 2;
            if (pass == 0 && noise->worst > 0) *rtol = fmax(*rtol, format->epsilon);
            for (int64_t i = 0; i < truth->outcome.outputs[o].count; i++) {
                const double room = margin * noise->errors[i],
                             magnitude = fabs(value_at(&truth->outcome.outputs[o], i));
                if (!isfinite(room) || room == 0) continue;
                if (pass == 0 && magnitude >= large && room > *rtol * magnitude)
                    *rtol = room / magnitude;
                if (pass == 1 && room - *rtol * magnitude > *atol) *atol = room - *rtol * magnitude;
            }
        }
        if (pass == 0) *rtol = rounded_up(*rtol);
    }
    *atol = rounded_up(*atol);
}

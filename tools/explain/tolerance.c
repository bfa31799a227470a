#include "tools/explain/tolerance.h"

/* Two results may err in opposite directions. */
static const double MARGIN = 2.5;

/* The largest finite error of each element of one output, among legitimate results. */
typedef struct ErrorField {
    const Output *truth;
    const tn_dtype_info *format;
    double *errors;
    double relative; /* the largest of them, over its own element */
} ErrorField;

static void add_errors(ErrorField *field, const Outcome *outcome) {
    const Output *output = output_named(outcome, &field->truth->name);
    for (int64_t i = 0; output && i < output->count; i++) {
        const double wanted = value_at(field->truth, i), error = fabs(value_at(output, i) - wanted);
        if (!isfinite(error) || error <= field->errors[i]) continue;
        field->errors[i] = error;
        field->relative =
            fmax(field->relative, error / fmax(fabs(wanted), field->format->smallest_normal));
    }
}

static double rounded_up(double x) {
    if (x <= 0) return 0;
    const double unit = pow(10, floor(log10(x)));
    return ceil(x / unit) * unit;
}

/* The large elements set rtol, or all of them if each is accurate relative to itself. */
static double rtol_of(const ErrorField *field, double largest_value) {
    const tn_dtype_info *format = field->format;
    const double large =
        field->relative <= 32 * format->epsilon ? format->smallest_normal : largest_value / 2;
    double rtol = field->relative > 0 ? format->epsilon : 0;
    for (int64_t i = 0; i < field->truth->count; i++) {
        const double magnitude = fabs(value_at(field->truth, i));
        if (magnitude >= large) rtol = fmax(rtol, MARGIN * field->errors[i] / magnitude);
    }
    return rtol;
}

/* rtol multiplies a result, which may be smaller than the truth by its error. */
static double atol_of(const ErrorField *field, double rtol) {
    double atol = 0;
    for (int64_t i = 0; i < field->truth->count; i++) {
        const double error = field->errors[i];
        if (error > 0)
            atol = fmax(atol,
                        MARGIN * error - rtol * fmax(fabs(value_at(field->truth, i)) - error, 0));
    }
    return atol;
}

/* As torch.testing.assert_close would, with the sides in either order. */
static void check_sides(Tolerance *tolerance, const Output *a, const Output *b) {
    for (int64_t i = 0; i < a->count; i++) {
        const double x = value_at(a, i), y = value_at(b, i);
        if (isnan(x) && isnan(y))
            tolerance->equal_nan = true;
        else if (x != y)
            tolerance->holds &=
                isfinite(x - y) &&
                fabs(x - y) <= tolerance->atol + tolerance->rtol * fmin(fabs(x), fabs(y));
    }
}

Tolerance find_tolerance(Study *study, const Explanation *explanation, const Truth *truth,
                         const SoundRuns *sound, const ComparedSide sides[2]) {
    const Mark mark = mark_holdings(study);
    Tolerance tolerance = {.holds = true};
    ErrorField fields[MOST_OUTPUTS];
    int count = 0;
    for (int o = 0; o < truth->outcome.count; o++) {
        const Output *output = &truth->outcome.outputs[o];
        if (truth->formats[o]->kind != TN_KIND_FLOAT) continue;
        ErrorField *field = &fields[count++];
        *field = (ErrorField){output, truth->formats[o],
                              .errors = new_memory(study, output->count, sizeof(double))};
        for (int i = 0; i < sound->usual; i++)
            add_errors(field, &sound->outcomes[i]);
        for (int s = 0; s < 2; s++)
            if (!explanation->sides[s].faulty) add_errors(field, &sides[s].outcome);
        tolerance.rtol = fmax(tolerance.rtol, rounded_up(rtol_of(field, truth->scales[o])));
    }
    for (int i = 0; i < count; i++)
        tolerance.atol = fmax(tolerance.atol, rounded_up(atol_of(&fields[i], tolerance.rtol)));
    const Outcome *a = &sides[0].outcome;
    for (const Output *output = a->outputs; output < a->outputs + a->count; output++)
        check_sides(&tolerance, output, output_named(&sides[1].outcome, &output->name));
    drop_since(study, mark);
    return tolerance;
}

/* Where a faulty result's errors lie, and what pattern they form. */
#include "tools/explain/envelope.h"

#include <inttypes.h>

enum { MOST_DIMS = 12 };

typedef struct Fault {
    const Envelope *envelope;
    const Output *output;
    Bias bias;
    int64_t count, non_finite, worst;
    int64_t lowest[MOST_DIMS], highest[MOST_DIMS]; /* the box round the wrong elements */
} Fault;

static double wanted_at(const Fault *fault, int64_t i) {
    return envelope_centre(fault->envelope, i);
}

static double excess_at(const Fault *fault, int64_t i) {
    const double excess = fabs(value_at(fault->output, i) - wanted_at(fault, i)) /
                          envelope_radius(fault->envelope, i);
    return isnan(excess) ? (double)INFINITY : excess;
}

static void unravel(int64_t *index, int64_t position, tn_ints shape) {
    for (int d = shape.count - 1; d >= 0; position /= shape.values[d--])
        index[d] = position % shape.values[d];
}

static void survey(Fault *fault) {
    const Output *output = fault->output;
    for (int64_t i = 0; i < output->count; i++) {
        if (envelope_contains(fault->envelope, i, value_at(output, i))) continue;
        int64_t index[MOST_DIMS];
        unravel(index, i, output->shape);
        for (int d = 0; d < output->shape.count; d++) {
            if (fault->count == 0 || index[d] < fault->lowest[d]) fault->lowest[d] = index[d];
            if (index[d] > fault->highest[d]) fault->highest[d] = index[d];
        }
        if (fault->count++ == 0 || excess_at(fault, i) > excess_at(fault, fault->worst))
            fault->worst = i;
        fault->non_finite += !isfinite(value_at(output, i));
    }
}

/* Whether the result is the truth times `factor`, plus an offset that varies only along `dim`, or
 * not at all if that is -1. It is read off the line through the worst element. */
static bool is_affine(const Fault *fault, double factor, bool has_offset, int dim) {
    const tn_ints shape = fault->output->shape;
    int64_t stride = 1;
    for (int d = shape.count - 1; d > dim; d--)
        stride *= shape.values[d];
    const int64_t size = dim < 0 ? 1 : shape.values[dim],
                  line = fault->worst - fault->worst / stride % size * stride;
    for (int64_t i = 0; i < fault->output->count; i++) {
        const int64_t model = line + i / stride % size * stride;
        const double offset =
            has_offset ? value_at(fault->output, model) - wanted_at(fault, model) : 0;
        const double residue = value_at(fault->output, i) - offset - factor * wanted_at(fault, i);
        if (!(fabs(residue) <= fmax(1, fabs(factor)) * envelope_radius(fault->envelope, i) +
                                   (has_offset ? envelope_radius(fault->envelope, model) : 0)))
            return false;
    }
    return true;
}

/* Enough to tell two values of the result's format apart. */
static int digits_of(const Fault *fault) {
    return envelope_format(fault->envelope)->size == 8 ? 17 : 9;
}

static bool is_scaled(const Fault *fault) {
    return is_affine(fault, 1 + fault->bias.gain, false, -1);
}

static bool describe_values(Label *text, const Fault *fault) {
    const Output *output = fault->output;
    const double value = value_at(output, fault->worst), wanted = wanted_at(fault, fault->worst);
    if (fault->count < 3 || fault->non_finite) return false;
    if (is_scaled(fault)) {
        label_append(text, "all are the truth times %.*g, a constant factor", digits_of(fault) - 2,
                     1 + fault->bias.gain);
        return true;
    }
    for (int dim = -1; dim < output->shape.count; dim++) {
        if ((dim >= 0 && output->shape.values[dim] * 2 > output->count) ||
            !is_affine(fault, 1, true, dim))
            continue;
        if (dim < 0)
            label_append(text, "all are off by %.4g, a constant offset", value - wanted);
        else
            label_append(text,
                         "the error depends only on the index along dim %d, as a missing or wrong "
                         "bias would",
                         dim);
        return true;
    }
    return false;
}

static bool describe_place(Label *text, const Fault *fault) {
    const tn_ints shape = fault->output->shape;
    bool found = false;
    for (int d = 0; d < shape.count; d++) {
        const int64_t low = fault->lowest[d], high = fault->highest[d], size = shape.values[d];
        if (size == 1 || 2 * (high - low + 1) > size) continue;
        label_append(text, found ? " and " : "all lie ");
        if (high == size - 1)
            label_append(text, "in the tail of dim %d, its last %" PRId64, d, size - low);
        else if (low == high && shape.count == 2)
            label_append(text, "in one %s, number %" PRId64, d ? "column" : "row", low);
        else
            label_append(text, "at %" PRId64 " to %" PRId64 " of dim %d", low, high, d);
        found = true;
    }
    return found;
}

static Label describe(const Fault *fault) {
    const Output *output = fault->output;
    int64_t index[MOST_DIMS];
    Label text = {""};
    unravel(index, fault->worst, output->shape);
    if (fault->count == 1) {
        label_append(&text, "one element of result %s is wrong:", output->name.chars);
    } else {
        label_append(&text, "%" PRId64 " of the %" PRId64 " elements of result %s are wrong: ",
                     fault->count, output->count, output->name.chars);
        const bool is_widespread = 2 * fault->count > output->count;
        if (!(!is_widespread && describe_place(&text, fault)) && !describe_values(&text, fault))
            label_append(&text, fault->non_finite == fault->count ? "they are not finite"
                                                                  : "they form no simple pattern");
        label_append(&text, ". The worst:");
    }
    label_append(&text, " %s is %.*g, not %.*g",
                 list_label((tn_ints){index, output->shape.count}).chars, digits_of(fault),
                 value_at(output, fault->worst), digits_of(fault), wanted_at(fault, fault->worst));
    return text;
}

/* Empty unless the elements together lean further one way than rounding does. */
static Label describe_bias(const Fault *fault) {
    const Bias bias = fault->bias, limit = envelope_bias_limit(fault->envelope);
    const char *name = fault->output->name.chars;
    Label text = {""};
    if (fabs(bias.gain) > limit.gain)
        label_append(&text,
                     "result %s has a systematic error: its magnitudes are %.2g%% too %s on "
                     "average, where rounding explains %.2g%%",
                     name, 100 * fabs(bias.gain), bias.gain > 0 ? "large" : "small",
                     100 * limit.gain);
    else if (fabs(bias.offset) > limit.offset)
        label_append(&text,
                     "result %s has a systematic error: its elements are too %s by %.2g times "
                     "their rounding noise on average, where rounding explains %.2g",
                     name, bias.offset > 0 ? "high" : "low", fabs(bias.offset), limit.offset);
    return text;
}

Label describe_fault(const Envelope *envelope, const Output *output) {
    Fault fault = {envelope, output, .bias = envelope_bias_of(envelope, output)};
    survey(&fault);
    const Label bias = describe_bias(&fault);
    /* A small factor pushes only a few elements over their limits, and which ones says nothing. */
    const bool is_slight = bias.chars[0] && 2 * fault.count < output->count && is_scaled(&fault);
    return fault.count == 0 || is_slight ? bias : describe(&fault);
}

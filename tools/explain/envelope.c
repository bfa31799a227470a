#include "tools/explain/envelope.h"

#include "tools/explain/noise.h"

/* Any result may be off by a few roundings in its own format, and by a math library's error. */
static const double ROUNDINGS = 3.5, OPMATH_ROUNDINGS = 16;
/* A factor that is common to all elements may be too. Tensor cores' truncation adds up. */
static const double COMMON_ROUNDINGS = 3, COMMON_OPMATH_ROUNDINGS = 64;
static const double BEYOND_SOUND = 2;

typedef enum ValueClass {
    CLASS_FINITE = 1,
    CLASS_POSITIVE_INFINITY = 2,
    CLASS_NEGATIVE_INFINITY = 4,
    CLASS_NAN = 8,
    CLASS_NOT_FINITE = CLASS_POSITIVE_INFINITY | CLASS_NEGATIVE_INFINITY | CLASS_NAN,
} ValueClass;

typedef struct ElementRange {
    double furthest;  /* of the samples' deviations */
    double squares;   /* of each deviation over the furthest, which keeps them in range */
    double reach;     /* the largest finite error of a sound result */
    unsigned classes; /* that sound results have where the truth has another */
} ElementRange;

struct Envelope {
    const Output *truth;
    const tn_dtype_info *format;
    double roundoff, opmath_roundoff; /* the first of the coarsest format on the way */
    double sigmas;                    /* the radius, in standard deviations */
    double stretch;                   /* above 1 if real kernels are noisier than the model */
    int samples, biased_samples;
    Bias sample_squares, sound_bias;
    ElementRange elements[];
};

size_t envelope_size(int64_t count) {
    return sizeof(Envelope) + (size_t)count * sizeof(ElementRange);
}

Envelope *envelope_create(void *memory, const Output *truth, const tn_dtype_info *format) {
    Envelope *envelope = memory;
    envelope->truth = truth;
    envelope->format = format;
    envelope->roundoff = unit_roundoff(format);
    envelope->opmath_roundoff = unit_roundoff(tn_dtype_describe(format->opmath));
    /* The more elements, the further the unluckiest strays: 5 for one, 8 for a million. */
    envelope->sigmas = 5 + log10((double)truth->count + 1) / 2;
    envelope->stretch = 1;
    return envelope;
}

static ValueClass class_of(double x) {
    if (isfinite(x)) return CLASS_FINITE;
    return isnan(x) ? CLASS_NAN : x > 0 ? CLASS_POSITIVE_INFINITY : CLASS_NEGATIVE_INFINITY;
}

static double larger(double x, double y) {
    return x > y ? x : y;
}

const tn_dtype_info *envelope_format(const Envelope *envelope) {
    return envelope->format;
}

double envelope_centre(const Envelope *envelope, int64_t i) {
    return as_held(value_at(envelope->truth, i), envelope->format);
}

static double modelled_radius(const Envelope *envelope, int64_t i) {
    const ElementRange *element = &envelope->elements[i];
    const tn_dtype_info *format = envelope->format;
    const double magnitude = larger(fabs(value_at(envelope->truth, i)), format->smallest_normal);
    const double least = magnitude * (ROUNDINGS * unit_roundoff(format) +
                                      OPMATH_ROUNDINGS * envelope->opmath_roundoff);
    if (element->furthest == 0) return least;
    const double deviation = element->furthest * sqrt(element->squares / envelope->samples);
    /* A jump, as from a tie that falls the other way, does not shrink with the noise. */
    const double jump = element->furthest;
    return larger(larger(least, jump),
                  envelope->stretch * envelope->sigmas * deviation / NOISE_GAIN);
}

double envelope_radius(const Envelope *envelope, int64_t i) {
    const double reach = envelope->elements[i].reach;
    return larger(modelled_radius(envelope, i),
                  envelope->format->kind == TN_KIND_FLOAT ? BEYOND_SOUND * reach : reach);
}

static bool is_flushed(const Envelope *envelope, int64_t i, double value) {
    return value == 0 && fabs(value_at(envelope->truth, i)) < envelope->format->smallest_normal;
}

bool envelope_contains(const Envelope *envelope, int64_t i, double value) {
    const double truth = value_at(envelope->truth, i);
    const ValueClass class = class_of(value);
    if (class == CLASS_FINITE && isfinite(truth))
        return fabs(value - truth) <= envelope_radius(envelope, i) ||
               is_flushed(envelope, i, value);
    if (class == class_of(envelope_centre(envelope, i)) || class & envelope->elements[i].classes)
        return true;
    return isinf(value) && isfinite(truth) &&
           truth * copysign(1, value) + envelope_radius(envelope, i) > envelope->format->highest;
}

/* Sums for least squares, with each element weighted by its own scale. */
typedef struct Regression {
    double count, errors, products, signal;
} Regression;

static Regression regress(const Envelope *envelope, const Output *output) {
    Regression sums = {0};
    for (int64_t i = 0; i < output->count; i++) {
        const double truth = envelope_centre(envelope, i), value = value_at(output, i);
        if (!isfinite(value - truth) || fabs(truth) < envelope->format->smallest_normal) continue;
        const double scale = envelope_radius(envelope, i) / envelope->sigmas;
        if (scale == 0) continue;
        const double error = (value - truth) / scale, signal = truth / scale;
        sums.count++;
        sums.errors += error;
        sums.products += error * signal;
        sums.signal += signal * signal;
    }
    return sums;
}

Bias envelope_bias_of(const Envelope *envelope, const Output *output) {
    if (envelope->format->kind != TN_KIND_FLOAT) return (Bias){0, 0};
    const Regression sums = regress(envelope, output);
    return sums.signal > 0 ? (Bias){sums.products / sums.signal, sums.errors / sums.count}
                           : (Bias){0, 0};
}

/* Independent errors average out. The samples and the sound results show those that do not. */
Bias envelope_bias_limit(const Envelope *envelope) {
    const double sigmas = 5, common_offset = 2.5;
    const Regression sums = regress(envelope, envelope->truth);
    const double per_sample = sigmas / NOISE_GAIN / sqrt(larger(envelope->biased_samples, 1));
    const double common_gain =
        COMMON_ROUNDINGS * envelope->roundoff + COMMON_OPMATH_ROUNDINGS * envelope->opmath_roundoff;
    return (Bias){
        larger(
            larger(common_gain, BEYOND_SOUND * envelope->sound_bias.gain),
            larger(sigmas / sqrt(sums.signal), per_sample * sqrt(envelope->sample_squares.gain))),
        larger(
            larger(common_offset, BEYOND_SOUND * envelope->sound_bias.offset),
            larger(sigmas / sqrt(sums.count), per_sample * sqrt(envelope->sample_squares.offset))),
    };
}

void envelope_add_sample(Envelope *envelope, const Output *sample, double roundoff) {
    if (envelope->samples >= NOISE_SAMPLES / 2) { /* the scales are known well enough by now */
        const Bias bias = envelope_bias_of(envelope, sample);
        envelope->sample_squares.gain += bias.gain * bias.gain;
        envelope->sample_squares.offset += bias.offset * bias.offset;
        envelope->biased_samples++;
    }
    envelope->samples++;
    envelope->roundoff = larger(envelope->roundoff, roundoff);
    for (int64_t i = 0; i < sample->count; i++) {
        ElementRange *element = &envelope->elements[i];
        const double deviation = fabs(value_at(sample, i) - value_at(envelope->truth, i));
        if (deviation == 0 || !isfinite(deviation)) continue;
        if (deviation > element->furthest) {
            element->squares *= (element->furthest / deviation) * (element->furthest / deviation);
            element->furthest = deviation;
        }
        element->squares += (deviation / element->furthest) * (deviation / element->furthest);
    }
}

/* Some real kernels are noisier than the model, such as a GPU's cumsum, which adds in 16 bits.
 * Gross errors come from an overflow, and say nothing of the other elements. */
static void calibrate(Envelope *envelope, const Output *sound) {
    enum { ENOUGH = 32, GROSS = 32 };
    const double mean_of_normal = 0.8; /* of |x| */
    double count = 0, total = 0;
    for (int64_t i = 0; i < sound->count; i++) {
        const double error = fabs(value_at(sound, i) - value_at(envelope->truth, i)) /
                             modelled_radius(envelope, i) * envelope->sigmas;
        if (error < GROSS) count++, total += error;
    }
    if (count >= ENOUGH) envelope->stretch *= larger(1, total / count / mean_of_normal);
}

void envelope_add_sound(Envelope *envelope, const Output *sound) {
    calibrate(envelope, sound);
    for (int64_t i = 0; i < sound->count; i++) {
        ElementRange *element = &envelope->elements[i];
        const double value = value_at(sound, i), error = fabs(value - value_at(envelope->truth, i));
        if (isfinite(error))
            element->reach = larger(element->reach, error);
        else if (class_of(value) != class_of(envelope_centre(envelope, i)))
            element->classes |= isfinite(value) ? CLASS_FINITE : CLASS_NOT_FINITE;
    }
    const Bias bias = envelope_bias_of(envelope, sound);
    envelope->sound_bias.gain = larger(envelope->sound_bias.gain, fabs(bias.gain));
    envelope->sound_bias.offset = larger(envelope->sound_bias.offset, fabs(bias.offset));
}

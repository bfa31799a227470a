/* How far each element of one result may lie from the truth, and how far all of them together. */
#pragma once

#include "tools/explain/output.h"

typedef struct Envelope Envelope;

/* Systematic errors. The gain is relative to the truth, and the offset to each element's scale. */
typedef struct Bias {
    double gain, offset;
} Bias;

/* Lays an envelope out in zeroed memory of `envelope_size` bytes. `truth` must outlast it. */
size_t envelope_size(int64_t count);
Envelope *envelope_create(void *memory, const Output *truth, const tn_dtype_info *format);

/* A run under the model of noise.h, whose coarsest rounding was `roundoff`. These come first. */
void envelope_add_sample(Envelope *envelope, const Output *sample, double roundoff);

/* The result of a real kernel that is known to be sound. */
void envelope_add_sound(Envelope *envelope, const Output *sound);

const tn_dtype_info *envelope_format(const Envelope *envelope);
/* The truth, or the infinity that the format would make of it. */
double envelope_centre(const Envelope *envelope, int64_t i);
double envelope_radius(const Envelope *envelope, int64_t i);
bool envelope_contains(const Envelope *envelope, int64_t i, double value);

Bias envelope_bias_of(const Envelope *envelope, const Output *output);
Bias envelope_bias_limit(const Envelope *envelope);

/* Empty if rounding explains `output`. Otherwise where its errors lie, and what they look like. */
Label describe_fault(const Envelope *envelope, const Output *output);

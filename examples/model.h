/* What the model examples share: their options, their weights, timing, and tidying up. */
#pragma once

#include <tenon/tenon.h>

typedef struct Model {
    tn_context *context;
    tn_device device;
    tn_bundle *weights;
    const char *logits_path; /* or NULL */
    int timed_passes;        /* or 0 */
    char **words;            /* the positional arguments after the weights */
    int word_count;
} Model;

/* Reads WEIGHTS WORD... [--device D] [--set KEY=VALUE]... [--logits FILE] [--time PASSES]. */
Model model_open(int count, char **arguments, const char *usage);
void model_close(Model *model);

/* Returns the weight with this printf-formatted name, on the model's device. */
tn_tensor *weight(const Model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void save_logits(const Model *model, const tn_tensor *logits);

/* Warms up, and prints the median time of a pass divided by the number of `units` in a pass. */
void time_passes(const Model *model, void (*pass)(void *state), void *state, int units,
                 const char *unit);

/* Returns a slot for an intermediate result, which lives until release_temporaries. */
tn_tensor **temporary(void);
void release_temporaries(void);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(tn_status status);

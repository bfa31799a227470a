/* What the model examples share: their options, their weights, temporaries and timing. */
#pragma once

#include <tenon/tenon.h>

typedef struct Model {
    tn_context *context;
    tn_device device;
    const char *path; /* of the weights */
    tn_bundle *weights;
    tn_scope *temporaries;
    const char *logits_path; /* or NULL */
    int timed_passes;        /* or 0 */
    char **words;            /* the positional arguments after the weights */
    int word_count;
} Model;

/* An option that only one program has. Its value stays NULL unless it is given. */
typedef struct Option {
    const char *name, *value;
} Option;

/* Reads WEIGHTS WORD... [--device D] [--set KEY=VALUE]... [--logits FILE] [--time PASSES], and the
 * program's own options. */
Model model_open(int count, char **arguments, Option *options, int option_count, const char *usage);
void model_close(Model *model);

/* Each returns the option's number, or `usual` if the option was not given. */
int64_t whole_option(Option option, int64_t least, int64_t usual);
double real_option(Option option, double usual);

bool has_setting(const Model *model, const char *name, const char *value);

/* Returns the weight with this printf-formatted name, on the model's device. */
tn_tensor *weight(const Model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns a slot for an intermediate result, which lives until the temporaries are cleared. */
tn_tensor **temporary(const Model *model);

/* Views, as temporaries. */
tn_tensor *select_from(const Model *model, const tn_tensor *x, int64_t index);
tn_tensor *slice_of(const Model *model, const tn_tensor *x, int64_t dim, int64_t start,
                    int64_t end);
tn_tensor *transposed(const Model *model, const tn_tensor *x, int64_t dim0, int64_t dim1);
tn_tensor *reshaped(const Model *model, const tn_tensor *x, tn_ints shape); /* or a copy */

/* Returns the words as int64 token ids on the model's device, for the caller to release. */
tn_tensor *read_tokens(const Model *model);
/* Prints the token of each sequence, with commas between them. */
void print_token(const Model *model, const tn_tensor *token, bool is_last);

void save_logits(const Model *model, const tn_tensor *logits);

/* Warms up, and prints the median time of a pass divided by the number of `units` in a pass. */
void time_passes(const Model *model, void (*pass)(void *state), void *state, int units,
                 const char *unit);

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(tn_status status);

#include "model.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PASSES = 1000 };

void die(const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A message may quote a downloaded file, and this escapes its control characters. */
    tn_fail(TN_ERROR_ARGUMENT, message);
    fprintf(stderr, "%s\n", tn_last_error());
    exit(EXIT_FAILURE);
}

void check(tn_status status) {
    if (status != TN_OK) die("%s", tn_last_error());
}

int64_t whole_option(Option option, int64_t least, int64_t usual) {
    if (!option.value) return usual;
    char *end;
    const int64_t number = strtoll(option.value, &end, 10);
    if (*end || end == option.value || number < least || number > INT32_MAX)
        die("%s needs a whole number from %" PRId64 " to %d, not '%s'", option.name, least,
            INT32_MAX, option.value);
    return number;
}

double real_option(Option option, double usual) {
    if (!option.value) return usual;
    char *end;
    const double number = strtod(option.value, &end);
    if (*end || end == option.value) die("%s needs a number, not '%s'", option.name, option.value);
    return number;
}

static bool take_own_option(Option *options, int count, const char *name, const char *value) {
    for (int i = 0; i < count; i++)
        if (strcmp(options[i].name, name) == 0) {
            options[i].value = value;
            return true;
        }
    return false;
}

static bool take_option(Model *model, const char *name, char *value) {
    char *equals = strchr(value, '=');
    if (strcmp(name, "--device") == 0) {
        check(tn_device_parse(&model->device, value));
    } else if (strcmp(name, "--logits") == 0) {
        model->logits_path = value;
    } else if (strcmp(name, "--time") == 0) {
        const long passes = strtol(value, &value, 10);
        if (*value || passes < 1 || passes > MOST_PASSES)
            die("--time takes from 1 to %d passes", MOST_PASSES);
        model->timed_passes = (int)passes;
    } else if (strcmp(name, "--set") == 0 && equals) {
        *equals = '\0';
        check(tn_context_set(model->context, value, equals + 1));
    } else {
        return false;
    }
    return true;
}

Model model_open(int count, char **arguments, Option *options, int option_count,
                 const char *usage) {
    Model model = {.device = tn_cpu()};
    check(tn_context_create(&model.context));
    check(tn_scope_create(&model.temporaries));
    int words = 0;
    bool understood = true;
    for (int i = 1; understood && i < count; i++) {
        if (strncmp(arguments[i], "--", 2) != 0) {
            arguments[words++] = arguments[i];
            continue;
        }
        understood = i + 1 < count &&
                     (take_option(&model, arguments[i], arguments[i + 1]) ||
                      take_own_option(options, option_count, arguments[i], arguments[i + 1]));
        i++;
    }
    if (!understood || words < 2)
        die("Usage: %s [--device D] [--set KEY=VALUE]... [--logits FILE.npy] [--time PASSES]",
            usage);
    model.path = arguments[0];
    check(tn_bundle_load(&model.weights, model.path));
    model.words = arguments + 1;
    model.word_count = words - 1;
    return model;
}

void model_close(Model *model) {
    tn_scope_release(model->temporaries);
    tn_bundle_release(model->weights);
    tn_context_release(model->context);
}

bool has_setting(const Model *model, const char *name, const char *value) {
    char found[32];
    check(tn_context_get(model->context, found, sizeof found, name));
    return strcmp(found, value) == 0;
}

/* A weight is copied to the device at its first use, so unused weights stay in the file. */
tn_tensor *weight(const Model *model, const char *format, ...) {
    char name[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    const tn_tensor *stored = tn_bundle_tensor(model->weights, name);
    if (tn_bundle_require(model->weights, name) != TN_OK)
        die("%s: are these this model's weights?", tn_last_error());
    if (tn_tensor_device(stored).type != model->device.type) {
        tn_tensor *moved;
        check(tn_to_device(model->context, &moved, stored, model->device));
        check(tn_bundle_set_tensor(model->weights, name, moved));
        tn_tensor_release(moved);
    }
    return tn_bundle_tensor(model->weights, name);
}

tn_tensor **temporary(const Model *model) {
    return tn_scope_slot(model->temporaries);
}

tn_tensor *select_from(const Model *model, const tn_tensor *x, int64_t index) {
    tn_tensor **view = temporary(model);
    check(tn_select(view, x, 0, index));
    return *view;
}

tn_tensor *slice_of(const Model *model, const tn_tensor *x, int64_t dim, int64_t start,
                    int64_t end) {
    tn_tensor **view = temporary(model);
    check(tn_slice(view, x, dim, start, end, 1));
    return *view;
}

tn_tensor *transposed(const Model *model, const tn_tensor *x, int64_t dim0, int64_t dim1) {
    tn_tensor **view = temporary(model);
    check(tn_transpose(view, x, dim0, dim1));
    return *view;
}

tn_tensor *reshaped(const Model *model, const tn_tensor *x, tn_ints shape) {
    tn_tensor **result = temporary(model);
    check(tn_reshape(model->context, result, x, shape));
    return *result;
}

tn_tensor *read_tokens(const Model *model) {
    tn_tensor **on_host = temporary(model), *tokens;
    check(tn_empty(NULL, on_host, TN_INTS(model->word_count), TN_INT64, tn_cpu()));
    int64_t *ids = tn_tensor_data(*on_host);
    for (int i = 0; i < model->word_count; i++) {
        char *end;
        ids[i] = strtoll(model->words[i], &end, 10);
        if (*end || end == model->words[i]) die("'%s' is not a token id", model->words[i]);
    }
    check(tn_to_device(model->context, &tokens, *on_host, model->device));
    return tokens;
}

void print_token(const Model *model, const tn_tensor *token, bool is_last) {
    const tn_tensor *batch = reshaped(model, token, TN_INTS(-1));
    for (int64_t i = 0; i < tn_tensor_numel(batch); i++) {
        int64_t id;
        check(tn_to_host(model->context, &id, sizeof id, select_from(model, batch, i), TN_INT64));
        printf("%s%" PRId64, i > 0 ? "," : "", id);
    }
    putchar(is_last ? '\n' : ' ');
    fflush(stdout);
}

void save_logits(const Model *model, const tn_tensor *logits) {
    if (!model->logits_path) return;
    tn_bundle *bundle;
    tn_tensor **floats = temporary(model);
    check(tn_to(model->context, floats, logits, TN_FLOAT32));
    check(tn_bundle_create(&bundle));
    check(tn_bundle_set_tensor(bundle, "logits", *floats));
    check(tn_bundle_save(model->context, bundle, model->logits_path));
    tn_bundle_release(bundle);
}

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void time_passes(const Model *model, void (*pass)(void *state), void *state, int units,
                 const char *unit) {
    double seconds[1 + MOST_PASSES];
    tn_timer *clock;
    check(tn_timer_create(&clock, tn_cpu()));
    for (int i = 0; i <= model->timed_passes; i++) {
        check(tn_timer_start(NULL, clock));
        pass(state);
        check(tn_synchronize(model->context, model->device));
        check(tn_timer_stop(NULL, &seconds[i], clock));
    }
    tn_timer_release(clock);
    qsort(seconds + 1, (size_t)model->timed_passes, sizeof *seconds, ascending);
    printf("%.4g seconds %s\n", seconds[1 + model->timed_passes / 2] / units, unit);
}

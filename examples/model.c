#include "model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PASSES = 1000 };

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void check(tn_status status) {
    if (status != TN_OK) die("%s", tn_last_error());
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

Model model_open(int count, char **arguments, const char *usage) {
    Model model = {.device = tn_cpu()};
    check(tn_context_create(&model.context));
    int words = 0;
    bool understood = true;
    for (int i = 1; understood && i < count; i++) {
        if (strncmp(arguments[i], "--", 2) != 0) {
            arguments[words++] = arguments[i];
            continue;
        }
        understood = i + 1 < count && take_option(&model, arguments[i], arguments[i + 1]);
        i++;
    }
    if (!understood || words < 2)
        die("Usage: %s [--device D] [--set KEY=VALUE]... [--logits FILE.npy] [--time PASSES]",
            usage);
    check(tn_bundle_load(&model.weights, arguments[0]));
    model.words = arguments + 1;
    model.word_count = words - 1;
    return model;
}

void model_close(Model *model) {
    release_temporaries();
    tn_bundle_release(model->weights);
    tn_context_release(model->context);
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

void save_logits(const Model *model, const tn_tensor *logits) {
    if (!model->logits_path) return;
    tn_bundle *bundle;
    tn_tensor **floats = temporary();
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

enum { MOST_TEMPORARIES = 64 };

static tn_tensor *temporaries[MOST_TEMPORARIES];
static int temporary_count;

tn_tensor **temporary(void) {
    if (temporary_count == MOST_TEMPORARIES) die("too many temporaries");
    temporaries[temporary_count] = NULL;
    return &temporaries[temporary_count++];
}

void release_temporaries(void) {
    while (temporary_count > 0)
        tn_tensor_release(temporaries[--temporary_count]);
}

#include "tools/demo/env.h"

#include "tools/options.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void env_open(DemoEnv *env) {
    int gpus = 0;
    const bool has_gpu = tn_device_count(&gpus, TN_DEVICE_CUDA) == TN_OK && gpus > 0;
    *env = (DemoEnv){.gpu = has_gpu ? tn_cuda(0) : tn_sim(TN_SIM_H100)};
    check(tn_device_describe(&env->gpu_info, env->gpu));
}

void env_close(DemoEnv *env) {
    for (int i = 0; i < env->tensor_count; i++)
        tn_tensor_release(env->tensors[i]);
    for (int i = 0; i < env->context_count; i++)
        tn_context_release(env->contexts[i]);
}

bool env_has_real_gpu(const DemoEnv *env) {
    return env->gpu.type == TN_DEVICE_CUDA;
}

tn_tensor **env_slot(DemoEnv *env) {
    if (env->tensor_count == ENV_CAPACITY) die("the demo holds too many tensors");
    return &env->tensors[env->tensor_count++];
}

static void note_fidelity(const tn_trace_event *event, void *user) {
    DemoEnv *env = user;
    if (event->fidelity == TN_IMITATES_NOTHING) return;
    if (env->fidelity == TN_IMITATES_NOTHING || event->fidelity < env->fidelity)
        env->fidelity = event->fidelity;
}

const char *env_label(DemoEnv *env) {
    const tn_fidelity fidelity = env->fidelity;
    env->fidelity = TN_IMITATES_NOTHING;
    return fidelity == TN_IMITATES_NOTHING ? "-" : tn_fidelity_name(fidelity);
}

static bool take_word(Label *word, const char **rest) {
    *rest += strspn(*rest, " ");
    const int length = (int)strcspn(*rest, " ");
    snprintf(word->chars, sizeof word->chars, "%.*s", length, *rest);
    *rest += length;
    return length > 0;
}

tn_context *env_context(DemoEnv *env, const char *settings) {
    if (env->context_count == ENV_CAPACITY) die("the demo holds too many contexts");
    tn_context **context = &env->contexts[env->context_count++];
    check(tn_context_create(context));
    check(tn_context_set_tracer(*context, note_fidelity, env));
    for (Label word; take_word(&word, &settings);) {
        const Assignment setting = parse_assignment(word.chars);
        check(tn_context_set(*context, setting.name.chars, setting.value));
    }
    return *context;
}

void env_plan(tn_context *context, const char *fields) {
    tn_plan *plan;
    check(tn_plan_create(&plan));
    for (Label word; take_word(&word, &fields);) {
        const Assignment field = parse_assignment(word.chars);
        check(tn_plan_set(plan, field.name.chars, field.value));
    }
    check(tn_context_set_plan(context, plan));
    tn_plan_release(plan);
}

tn_tensor *env_uniform(DemoEnv *env, tn_ints shape, double low, double high, tn_dtype dtype) {
    tn_tensor **tensor = env_slot(env);
    check(tn_uniform(NULL, tensor, shape, low, high, env->tensor_count, dtype, tn_cpu()));
    return *tensor;
}

tn_tensor *env_copy(DemoEnv *env, const tn_tensor *tensor, tn_device device) {
    tn_tensor **copy = env_slot(env);
    check(tn_to_device(NULL, copy, tensor, device));
    return *copy;
}

tn_tensor *env_cast(DemoEnv *env, const tn_tensor *tensor, tn_dtype dtype) {
    tn_tensor **copy = env_slot(env);
    check(tn_to(NULL, copy, tensor, dtype));
    return *copy;
}

double first_value(const tn_tensor *tensor) {
    Element *elements = read_elements(NULL, tensor);
    const double value = elements[0].real;
    free(elements);
    return value;
}

double error_norm(const tn_tensor *result, const tn_tensor *truth) {
    Element *got = read_elements(NULL, result), *wanted = read_elements(NULL, truth);
    double errors = 0, values = 0;
    for (int64_t i = 0, count = tn_tensor_numel(truth); i < count; i++) {
        const double error = got[i].real - wanted[i].real;
        errors += error * error;
        values += wanted[i].real * wanted[i].real;
    }
    free(got);
    free(wanted);
    return sqrt(errors / values);
}

double percent_unequal(const tn_tensor *a, const tn_tensor *b) {
    Element *x = read_elements(NULL, a), *y = read_elements(NULL, b);
    const int64_t count = tn_tensor_numel(a);
    double unequal = 0;
    for (int64_t i = 0; i < count; i++)
        unequal += x[i].real != y[i].real;
    free(x);
    free(y);
    return 100 * unequal / (double)count;
}

void print_error_heading(void) {
    printf("\n  %-9s %-44s %14s   %s\n", "device", "", "relative error", "PyTorch's bits");
}

double print_error_row(DemoEnv *env, const char *what, const tn_tensor *result,
                       const tn_tensor *truth) {
    const tn_device_info *info;
    check(tn_device_describe(&info, tn_tensor_device(result)));
    const double error = error_norm(result, truth);
    printf("  %-9s %-44s %14.2e   %s\n", info->name, what, error, env_label(env));
    return error;
}

void print_paragraph(const char *format, ...) {
    enum { WIDTH = 88, CAPACITY = 1024 };
    char text[CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    putchar('\n');
    const char *rest = text;
    size_t column = 0;
    for (Label word; take_word(&word, &rest);) {
        const size_t length = strlen(word.chars);
        const bool fits = column + 1 + length <= WIDTH;
        printf("%s%s", column == 0 ? "" : fits ? " " : "\n", word.chars);
        column = column > 0 && fits ? column + 1 + length : length;
    }
    putchar('\n');
}

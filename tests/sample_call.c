#include "tests/sample_call.h"

#include "tests/draw.h"

#include <stdio.h>

int op_count(void) {
    int count = 0;
    while (tn_op_at(count))
        count++;
    return count;
}

int draws_per_op(int usual) {
    const char *wanted = getenv("TENON_DRAWS");
    return wanted ? (int)strtol(wanted, NULL, 10) : usual;
}

static int64_t draw(void *sample, int64_t low, int64_t high) {
    (void)sample;
    return draw_between(low, high);
}

static SampleArgument *add_argument(SampleCall *sample, const char *name) {
    if (sample->count == MOST_ARGUMENTS) abort();
    SampleArgument *argument = &sample->arguments[sample->count++];
    snprintf(argument->name, sizeof argument->name, "%s", name);
    return argument;
}

static void add_text(void *sample, const char *name, const char *value) {
    SampleArgument *argument = add_argument(sample, name);
    snprintf(argument->text, sizeof argument->text, "%s", value);
}

static void add_tensor(void *sample, const char *name, const tn_sample_tensor *tensor) {
    add_argument(sample, name)->tensor = draw_tensor(tensor);
}

SampleCall draw_call(const tn_op_info *op, uint64_t seed) {
    seed_draws(seed);
    SampleCall sample = {op, .dtype = dtypes[draw_between(0, FLOAT_DTYPES - 1)],
                         .scale = seed % 32 == 31 ? 64 : 1};
    const tn_sampler sampler = {sample.dtype, dtypes,   ALL_DTYPES, sample.scale,
                                draw,         add_text, add_tensor, &sample};
    OK(tn_op_draw_sample(op, &sampler));
    return sample;
}

bool has_one_result(const tn_op_info *op) {
    return op->is_exact_on_samples || op->rounding == TN_MOVES_VALUES ||
           op->rounding == TN_SELECTS_VALUES || op->rounding == TN_SELECTS_INDEX;
}

SampleCall copy_sample(const SampleCall *sample, tn_device to) {
    SampleCall copy = *sample;
    for (SampleArgument *argument = copy.arguments; argument < copy.arguments + copy.count;
         argument++) {
        const tn_tensor *original = argument->tensor;
        if (!original) continue;
        tn_tensor **dense = slot();
        OK(tn_empty(NULL, dense, tn_tensor_shape(original), tn_tensor_dtype(original), to));
        OK(tn_copy(NULL, *dense, original));
        argument->tensor = *dense;
    }
    return copy;
}

tn_call *make_call(const SampleCall *sample, tn_device on) {
    tn_call *call;
    OK(tn_call_create(&call, sample->op->name));
    OK(tn_call_set_device(call, on));
    for (int i = 0; i < sample->count; i++) {
        const SampleArgument *argument = &sample->arguments[i];
        OK(argument->tensor ? tn_call_set_tensor(call, argument->name, argument->tensor)
                            : tn_call_set(call, argument->name, argument->text));
    }
    return call;
}

static void print_ints(FILE *stream, const char *before, tn_ints list) {
    fprintf(stream, "%s[", before);
    for (int i = 0; i < list.count; i++)
        fprintf(stream, i ? ",%ld" : "%ld", list.values[i]);
    fputc(']', stream);
}

const char *describe_sample(const SampleCall *sample) {
    enum { CAPACITY = 800 };
    char *text = zeroed(CAPACITY, 1);
    FILE *stream = fmemopen(text, CAPACITY, "w");
    if (!stream) abort();
    fputs(sample->op->name, stream);
    for (int i = 0; i < sample->count; i++) {
        const SampleArgument *argument = &sample->arguments[i];
        fprintf(stream, " %s=%s", argument->name, argument->text);
        if (!argument->tensor) continue;
        print_ints(stream, tn_dtype_name(tn_tensor_dtype(argument->tensor)),
                   tn_tensor_shape(argument->tensor));
        print_ints(stream, "@", tn_tensor_strides(argument->tensor));
    }
    fclose(stream);
    return text;
}

const double specials[SPECIALS] = {-0.0, -0.0, NAN, -NAN, INFINITY, -INFINITY, 1e-42, 3e38};

void roughen(SampleCall *sample, bool has_specials) {
    for (SampleArgument *a = sample->arguments; a < sample->arguments + sample->count; a++) {
        const tn_dtype dtype = tn_tensor_dtype(a->tensor);
        if (!a->tensor || tn_dtype_describe(dtype)->kind != TN_KIND_FLOAT) continue;
        const int64_t count = tn_tensor_numel(a->tensor);
        double *values = values_of(a->tensor);
        for (int64_t i = 0; i < count; i++)
            values[i] = has_specials && one_in(2 + (int)count / 4)
                            ? specials[draw_between(0, COUNT_OF(specials) - 1)]
                            : values[i] * (1 + (double)draw_between(0, 1 << 30) / 7e9);
        a->tensor = filled(draw_layout(tn_tensor_shape(a->tensor), dtype), values);
    }
}

tn_status run_sample(const tn_context *under, tn_tensor **results, const SampleCall *sample,
                     tn_device on) {
    tn_call *call = make_call(sample, on);
    const tn_status status = tn_call_run(under, results, call);
    tn_call_release(call);
    for (int i = 0; i < TN_MAX_RESULTS; i++)
        *slot() = results[i];
    return status;
}

/* Holds two builds of Tenon, such as those for x86 and Arm, to the same bits.
 *
 *   tenon_digests write DRAWS | other/tenon_digests check
 *
 * The first draws calls of every op, and sends them with their digests in each setup that promises
 * its bits. The second could not draw the same calls, since compilers evaluate a sampler's
 * arguments in different orders. Every other call has zeros, subnormals, huge numbers, infinities
 * and NaNs. */
#include "runtime/base.h"
#include "tests/checksum.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

typedef struct Setup {
    const char *device, *profile, *isa, *accumulator;
    bool promises_nans; /* their signs and payloads too */
} Setup;

static const Setup setups[] = {
    {"cpu", "portable", "auto", "auto", true},       {"exact", "native", "auto", "auto", false},
    {"sim:h100", "torch", "auto", "auto", false},    {"sim:v100", "torch", "auto", "auto", false},
    {"cpu", "torch", "avx2", "auto", false},         {"cpu", "torch", "avx512", "auto", false},
    {"sim:h100", "torch", "auto", "float80", false},
};

static const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT64, TN_FLOAT16, TN_BFLOAT16, TN_INT64,
                                  TN_INT32,   TN_INT16,   TN_INT8,    TN_UINT8,    TN_BOOL};
enum { FLOAT_DTYPES = 4 };

enum { MOST_ARGUMENTS = 16, MOST_DIMS = 16 };

/* A tensor's values follow from its seed. An argument that is no tensor has a text. */
typedef struct Argument {
    char name[32], text[64];
    tn_dtype dtype;
    int dims, stored_dims;
    int64_t shape[MOST_DIMS], stored_shape[MOST_DIMS];
    double low, high;
    uint64_t seed;
} Argument;

typedef struct Sample {
    char op[64];
    int number, argument_count;
    Argument arguments[MOST_ARGUMENTS];
    uint64_t state;
    uint32_t digests[COUNT_OF(setups)];
} Sample;

static void check(tn_status status) {
    if (status == TN_OK) return;
    fprintf(stderr, "tenon_digests: %s\n", tn_last_error());
    exit(2);
}

/* SplitMix64 */
static int64_t draw(uint64_t *state, int64_t low, int64_t high) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return low + (int64_t)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

static double draw_value(uint64_t *state, const Argument *wanted, bool is_hostile) {
    const tn_dtype_info *format = tn_dtype_describe(wanted->dtype);
    const double low = fmax(wanted->low, format->lowest),
                 high = fmin(wanted->high, format->highest);
    if (format->kind != TN_KIND_FLOAT) return (double)draw(state, (int64_t)low, (int64_t)high);
    const double x = low + (high - low) * 0x1p-53 * (double)draw(state, 0, INT64_C(1) << 53);
    if (!is_hostile || draw(state, 0, 7)) return x;
    const double rare[] = {0,           (double)NAN, (double)INFINITY, format->highest,
                           x * 0x1p31,  x * 0x1p63,  x * 100,          x * format->smallest_normal,
                           round(x) / 2};
    const double chosen = rare[draw(state, 0, COUNT_OF(rare) - 1)];
    return draw(state, 0, 1) ? chosen : -chosen;
}

static int64_t draw_for_sample(void *sample, int64_t low, int64_t high) {
    return draw(&((Sample *)sample)->state, low, high);
}

static Argument *add_argument(Sample *sample, const char *name) {
    if (sample->argument_count == MOST_ARGUMENTS) abort();
    Argument *argument = &sample->arguments[sample->argument_count++];
    snprintf(argument->name, sizeof argument->name, "%s", name);
    return argument;
}

static void put_text(void *sample, const char *name, const char *value) {
    Argument *argument = add_argument(sample, name);
    snprintf(argument->text, sizeof argument->text, "%s", value);
}

static int copy_sizes(int64_t *to, tn_ints sizes) {
    if (sizes.count > MOST_DIMS) abort();
    for (int i = 0; i < sizes.count; i++)
        to[i] = sizes.values[i];
    return sizes.count;
}

static void put_tensor(void *sample, const char *name, const tn_sample_tensor *wanted) {
    Argument *argument = add_argument(sample, name);
    argument->dtype = wanted->dtype;
    argument->dims = copy_sizes(argument->shape, wanted->shape);
    argument->stored_dims = copy_sizes(argument->stored_shape, wanted->stored_shape);
    argument->low = wanted->low;
    argument->high = wanted->high;
    argument->seed = (uint64_t)draw_for_sample(sample, 0, INT32_MAX);
}

static void draw_sample(Sample *sample, const tn_op_info *op, int number) {
    *sample = (Sample){.number = number,
                       .state = crc_of_bytes((uint32_t)number, op->name, strlen(op->name))};
    snprintf(sample->op, sizeof sample->op, "%s", op->name);
    check(tn_op_draw_sample(op, &(tn_sampler){dtypes[number / 2 % FLOAT_DTYPES], dtypes,
                                              COUNT_OF(dtypes), 1, draw_for_sample, put_text,
                                              put_tensor, sample}));
}

static void set_tensor(tn_call *call, const Argument *argument, tn_device device, bool is_hostile) {
    const tn_ints stored_shape = {argument->stored_shape, argument->stored_dims};
    tn_tensor *doubles = NULL, *stored = NULL, *expanded = NULL;
    uint64_t state = argument->seed;
    check(tn_empty(NULL, &doubles, stored_shape, TN_FLOAT64, tn_cpu()));
    double *values = tn_tensor_data(doubles);
    for (int64_t i = tn_tensor_numel(doubles); i-- > 0;)
        values[i] = draw_value(&state, argument, is_hostile);
    check(tn_empty(NULL, &stored, stored_shape, argument->dtype, device));
    check(tn_copy(NULL, stored, doubles));
    check(tn_expand(&expanded, stored, (tn_ints){argument->shape, argument->dims}));
    check(tn_call_set_tensor(call, argument->name, expanded));
    tn_tensor_release(doubles);
    tn_tensor_release(stored);
    tn_tensor_release(expanded);
}

static tn_call *make_call(const Sample *sample, const Setup *setup) {
    tn_call *call;
    tn_device device;
    check(tn_device_parse(&device, setup->device));
    check(tn_call_create(&call, sample->op));
    check(tn_call_set_device(call, device));
    for (int i = 0; i < sample->argument_count; i++) {
        const Argument *argument = &sample->arguments[i];
        if (argument->dtype == TN_NO_DTYPE)
            check(tn_call_set(call, argument->name, argument->text));
        else
            set_tensor(call, argument, device, sample->number % 2);
    }
    return call;
}

static uint32_t digest_of(uint32_t digest, const tn_tensor *tensor, bool with_nans) {
    if (!tensor) return digest;
    const bool is_float = tn_dtype_describe(tn_tensor_dtype(tensor))->kind == TN_KIND_FLOAT;
    const tn_dtype dtype = is_float && !with_nans ? TN_FLOAT64 : tn_tensor_dtype(tensor);
    const int64_t count = tn_tensor_numel(tensor);
    const size_t bytes = (size_t)(count * tn_dtype_describe(dtype)->size);
    double *values = calloc((size_t)count + 1, sizeof *values);
    if (!values) abort();
    check(tn_to_host(NULL, values, bytes, tensor, dtype));
    for (int64_t i = 0; is_float && !with_nans && i < count; i++)
        if (isnan(values[i])) values[i] = (double)NAN;
    digest = crc_of_bytes(digest, values, bytes);
    free(values);
    return digest;
}

/* The label says so, unless it is the lowest already. */
static void note_c_library(const tn_trace_event *event, void *calls_it) {
    *(bool *)calls_it |= event->caveat ? strstr(event->caveat, "C library") != NULL
                                       : event->device.type == TN_DEVICE_CPU &&
                                             event->fidelity == TN_APPROXIMATE &&
                                             strcmp(event->kernel, "replay_pointwise") == 0;
}

static tn_context *make_context(const Setup *setup, bool *calls_c_library) {
    tn_context *context;
    check(tn_context_create(&context));
    check(tn_context_set(context, "profile", setup->profile));
    check(tn_context_set(context, "isa", setup->isa));
    check(tn_context_set(context, "accumulator", setup->accumulator));
    check(tn_context_set(context, "threads", "2"));
    check(tn_context_set_tracer(context, note_c_library, calls_c_library));
    return context;
}

/* Of a call's status, its results and the arguments that it updates. */
static uint32_t digest_of_call(const Sample *sample, const Setup *setup, bool *calls_c_library) {
    tn_context *context = make_context(setup, calls_c_library);
    tn_call *call = make_call(sample, setup);
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    uint32_t digest = (uint32_t)tn_call_run(context, results, call);
    for (int i = 0; i < TN_MAX_RESULTS; i++) {
        digest = digest_of(digest, results[i], setup->promises_nans);
        tn_tensor_release(results[i]);
    }
    for (int i = 0; i < sample->argument_count; i++) {
        const char *name = sample->arguments[i].name;
        if (tn_call_updates(call, name))
            digest = digest_of(digest, tn_call_tensor(call, name), setup->promises_nans);
    }
    tn_call_release(call);
    tn_context_release(context);
    return digest;
}

static int write_samples(int draws) {
    Sample sample;
    for (int i = 0; tn_op_at(i / draws); i++) {
        draw_sample(&sample, tn_op_at(i / draws), i % draws);
        for (int s = 0; s < COUNT_OF(setups); s++)
            sample.digests[s] = digest_of_call(&sample, &setups[s], &(bool){false});
        if (fwrite(&sample, sizeof sample, 1, stdout) != 1) return 1;
    }
    return 0;
}

static void print_setup(const Setup *setup) {
    printf("%s,profile=%s,isa=%s,accumulator=%s: ", setup->device, setup->profile, setup->isa,
           setup->accumulator);
}

static int check_samples(void) {
    int calls = 0, failures = 0, agreeing[COUNT_OF(setups)] = {0}, excused[COUNT_OF(setups)] = {0};
    for (Sample sample; fread(&sample, sizeof sample, 1, stdin) == 1; calls++) {
        for (int s = 0; s < COUNT_OF(setups); s++) {
            bool calls_c_library = false;
            if (digest_of_call(&sample, &setups[s], &calls_c_library) == sample.digests[s]) {
                agreeing[s]++;
            } else if (calls_c_library) {
                excused[s]++;
            } else {
                failures++;
                print_setup(&setups[s]);
                printf("call %d of %s has other bits\n", sample.number, sample.op);
            }
        }
    }
    for (int s = 0; s < COUNT_OF(setups); s++) {
        print_setup(&setups[s]);
        printf("%d of %d calls agree, and %d more go through the C library\n", agreeing[s], calls,
               excused[s]);
    }
    return calls == 0 || failures > 0;
}

int main(int count, char **arguments) {
    const int draws = count == 3 ? (int)strtol(arguments[2], NULL, 10) : 0;
    if (draws > 0 && strcmp(arguments[1], "write") == 0) return write_samples(draws);
    if (count == 2 && strcmp(arguments[1], "check") == 0) return check_samples();
    fputs("usage: tenon_digests write DRAWS | tenon_digests check\n", stderr);
    return 2;
}

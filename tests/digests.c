/* Holds two builds of Tenon, such as those for x86 and Arm, to the same bits.
 *
 *   tenon_digests write DRAWS | other/tenon_digests check DRAWS
 *
 * Both draw the same calls of every op, for each setup that promises its bits. Every other call has
 * zeros, subnormals, huge numbers, infinities and NaNs among its values. */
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

typedef struct Sample {
    tn_call *call;
    tn_device device;
    uint64_t state;
    bool is_hostile;
} Sample;

static void check(tn_status status) {
    if (status == TN_OK) return;
    fprintf(stderr, "tenon_digests: %s\n", tn_last_error());
    exit(2);
}

/* SplitMix64 */
static int64_t draw(void *user, int64_t low, int64_t high) {
    uint64_t bits = ((Sample *)user)->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return low + (int64_t)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

static double draw_value(Sample *sample, const tn_sample_tensor *wanted) {
    const tn_dtype_info *format = tn_dtype_describe(wanted->dtype);
    const double low = fmax(wanted->low, format->lowest),
                 high = fmin(wanted->high, format->highest);
    if (format->kind != TN_KIND_FLOAT) return (double)draw(sample, (int64_t)low, (int64_t)high);
    const double x = low + (high - low) * 0x1p-53 * (double)draw(sample, 0, INT64_C(1) << 53);
    if (!sample->is_hostile || draw(sample, 0, 7)) return x;
    const double rare[] = {0,           (double)NAN, (double)INFINITY, format->highest,
                           x * 0x1p31,  x * 0x1p63,  x * 100,          x * format->smallest_normal,
                           round(x) / 2};
    const double chosen = rare[draw(sample, 0, COUNT_OF(rare) - 1)];
    return draw(sample, 0, 1) ? chosen : -chosen;
}

static void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory) abort();
    return memory;
}

static void put_text(void *user, const char *name, const char *value) {
    check(tn_call_set(((Sample *)user)->call, name, value));
}

static void put_tensor(void *user, const char *name, const tn_sample_tensor *wanted) {
    Sample *sample = user;
    const tn_ints shape = wanted->stored_shape;
    tn_tensor *doubles = NULL, *stored = NULL, *expanded = NULL;
    check(tn_empty(NULL, &doubles, shape, TN_FLOAT64, tn_cpu()));
    for (int64_t i = 0; i < tn_tensor_numel(doubles); i++)
        ((double *)tn_tensor_data(doubles))[i] = draw_value(sample, wanted);
    check(tn_empty(NULL, &stored, shape, wanted->dtype, sample->device));
    check(tn_copy(NULL, stored, doubles));
    check(tn_expand(&expanded, stored, wanted->shape));
    check(tn_call_set_tensor(sample->call, name, expanded));
    tn_tensor_release(doubles);
    tn_tensor_release(stored);
    tn_tensor_release(expanded);
}

static uint32_t digest_of(uint32_t digest, const tn_tensor *tensor, bool with_nans) {
    if (!tensor) return digest;
    const bool is_float = tn_dtype_describe(tn_tensor_dtype(tensor))->kind == TN_KIND_FLOAT;
    const tn_dtype dtype = is_float && !with_nans ? TN_FLOAT64 : tn_tensor_dtype(tensor);
    const int64_t count = tn_tensor_numel(tensor);
    const size_t bytes = (size_t)(count * tn_dtype_describe(dtype)->size);
    double *values = allocate(count, sizeof *values);
    check(tn_to_host(NULL, values, bytes, tensor, dtype));
    for (int64_t i = 0; is_float && !with_nans && i < count; i++)
        if (isnan(values[i])) values[i] = (double)NAN;
    digest = crc_of_bytes(digest, values, bytes);
    free(values);
    return digest;
}

/* Of a call's status, its results and the arguments that it updates. */
static uint32_t digest_of_call(const tn_context *context, const Setup *setup, const tn_op_info *op,
                               int seed) {
    Sample sample = {.state = crc_of_bytes((uint32_t)seed, op->name, strlen(op->name)),
                     .is_hostile = seed % 2};
    check(tn_device_parse(&sample.device, setup->device));
    check(tn_call_create(&sample.call, op->name));
    check(tn_call_set_device(sample.call, sample.device));
    check(tn_op_draw_sample(op,
                            &(tn_sampler){dtypes[seed / 2 % FLOAT_DTYPES], dtypes, COUNT_OF(dtypes),
                                          1, draw, put_text, put_tensor, &sample}));
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    uint32_t digest = (uint32_t)tn_call_run(context, results, sample.call);
    for (int i = 0; i < TN_MAX_RESULTS; i++) {
        digest = digest_of(digest, results[i], setup->promises_nans);
        tn_tensor_release(results[i]);
    }
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (tn_call_updates(sample.call, param->name))
            digest =
                digest_of(digest, tn_call_tensor(sample.call, param->name), setup->promises_nans);
    tn_call_release(sample.call);
    return digest;
}

static void note_c_library(const tn_trace_event *event, void *calls_it) {
    *(bool *)calls_it |= event->caveat && strstr(event->caveat, "C library");
}

static bool agrees(const char *line) {
    char expected[200] = "";
    return fgets(expected, sizeof expected, stdin) && strcmp(line, expected) == 0;
}

/* Returns how many calls differ from those on standard input. */
static int run_setup(const Setup *setup, int draws, bool writes) {
    tn_context *context;
    bool calls_c_library;
    check(tn_context_create(&context));
    check(tn_context_set(context, "profile", setup->profile));
    check(tn_context_set(context, "isa", setup->isa));
    check(tn_context_set(context, "accumulator", setup->accumulator));
    check(tn_context_set(context, "threads", "2"));
    check(tn_context_set_tracer(context, note_c_library, &calls_c_library));
    char name[100], line[200];
    snprintf(name, sizeof name, "%s,profile=%s,isa=%s,accumulator=%s", setup->device,
             setup->profile, setup->isa, setup->accumulator);
    int calls = 0, different = 0, excused = 0;
    for (const tn_op_info *op; (op = tn_op_at(calls / draws)); calls++) {
        calls_c_library = false;
        snprintf(line, sizeof line, "%s %s draw %d: %08x\n", name, op->name, calls % draws,
                 digest_of_call(context, setup, op, calls % draws));
        if (writes) {
            fputs(line, stdout);
        } else if (!agrees(line)) {
            ++*(calls_c_library ? &excused : &different);
            if (!calls_c_library) printf("other bits: %s", line);
        }
    }
    if (!writes)
        printf("%s: %d of %d calls agree; %d differ and are labelled for their C library\n", name,
               calls - different - excused, calls, excused);
    tn_context_release(context);
    return different;
}

int main(int count, char **arguments) {
    const int draws = count == 3 ? (int)strtol(arguments[2], NULL, 10) : 0;
    const bool writes = draws > 0 && strcmp(arguments[1], "write") == 0;
    if (draws <= 0 || (!writes && strcmp(arguments[1], "check") != 0)) {
        fputs("usage: tenon_digests write|check DRAWS\n", stderr);
        return 2;
    }
    int different = 0;
    for (int i = 0; i < COUNT_OF(setups); i++)
        different += run_setup(&setups[i], draws, writes);
    return different > 0;
}

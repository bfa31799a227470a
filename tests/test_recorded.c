/* Calls with a checksum of their results: PyTorch's, as tests/pytorch/check_labels.py records them,
 * or those that a version of the portable or the invariant profile promises. */
#include "tests/checksum.h"
#include "tests/harness.h"

#include <jansson.h>
#include <stdio.h>

static uint32_t crc_of(uint32_t crc, const tn_tensor *tensor) {
    const int64_t count = count_of(tn_tensor_shape(tensor));
    const double *values = values_of(tensor);
    for (int64_t i = 0; i < count; i++) {
        const double value = isnan(values[i]) ? (double)NAN : values[i];
        crc = crc_of_bytes(crc, &value, sizeof value);
    }
    return crc;
}

static const char *text_of(const json_t *value, char *buffer, size_t capacity) {
    if (json_is_string(value)) return json_string_value(value);
    buffer[json_dumpb(value, buffer, capacity - 1, JSON_ENCODE_ANY)] = '\0';
    return buffer;
}

static tn_call *call_of(const char *op, json_t *arguments) {
    tn_call *call;
    const char *name;
    json_t *value;
    char buffer[200];
    OK(tn_call_create(&call, op));
    OK(tn_call_set_device(call, device));
    json_object_foreach (arguments, name, value)
        OK(tn_call_set(call, name, text_of(value, buffer, sizeof buffer)));
    return call;
}

static tn_ints read_ints(Dims *dims, const json_t *list) {
    for (dims->rank = 0; dims->rank < (int)json_array_size(list); dims->rank++)
        dims->sizes[dims->rank] = json_integer_value(json_array_get(list, (size_t)dims->rank));
    return ints_of(dims);
}

static const tn_tensor *input_of(json_t *view) {
    tn_tensor **storage = slot(), **input = slot();
    tn_call *uniform = call_of("uniform", json_object_get(view, "storage"));
    Dims shape, strides;
    OK(tn_call_run(NULL, storage, uniform));
    tn_call_release(uniform);
    const char *converted = json_string_value(json_object_get(view, "as"));
    if (converted) {
        const tn_tensor *drawn = *storage;
        tn_dtype dtype;
        OK(tn_dtype_parse(&dtype, converted));
        OK(tn_to(NULL, storage = slot(), drawn, dtype));
    }
    OK(tn_as_strided(input, *storage, read_ints(&shape, json_object_get(view, "shape")),
                     read_ints(&strides, json_object_get(view, "strides")),
                     json_integer_value(json_object_get(view, "offset"))));
    return *input;
}

static json_t *read_line(const char *file, int wanted) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.jsonl", RECORDED_DIRECTORY, file);
    FILE *stream = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool found = stream != NULL;
    for (int i = 0; found && i <= wanted; i++)
        found = getline(&line, &capacity, stream) > 0;
    json_t *recording = found ? json_loads(line, 0, NULL) : NULL;
    free(line);
    if (stream) fclose(stream);
    return recording;
}

static int count_lines(const char *file) {
    int count = 0;
    for (json_t *recording; (recording = read_line(file, count)); count++)
        json_decref(recording);
    return count;
}

enum { MOST_RULES = 512 };

/* What the kernels of the recordings that have run so far did. */
typedef struct Observations {
    const tn_claim *used_rules[MOST_RULES]; /* each once, and then NULL */
    tn_trace_event weakest;                 /* the kernel with the lowest label */
    int kernels, plans;
    tn_plan *read_back; /* the last plan, after it went through text */
} Observations;

static tn_plan *through_text(const tn_plan *plan) {
    char text[TN_PLAN_TEXT_CAPACITY], again[TN_PLAN_TEXT_CAPACITY];
    tn_plan *read_back;
    OK(tn_plan_to_text(plan, text, sizeof text));
    OK(tn_plan_from_text(&read_back, text));
    OK(tn_plan_to_text(read_back, again, sizeof again));
    ck_assert_str_eq(again, text);
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        ck_assert(tn_plan_has(read_back, field->name) == tn_plan_has(plan, field->name));
    return read_back;
}

/* Where the rule is among those that were used, or where it would go. */
static const tn_claim **place_of(Observations *seen, const tn_claim *rule) {
    const tn_claim **place = seen->used_rules;
    while (*place && *place != rule)
        place++;
    if (place == seen->used_rules + MOST_RULES - 1) ck_abort_msg("raise MOST_RULES");
    return place;
}

static void observe(const tn_trace_event *event, void *user) {
    Observations *seen = user;
    if (seen->kernels++ == 0 || event->fidelity <= seen->weakest.fidelity) seen->weakest = *event;
    *place_of(seen, event->claim) = event->claim;
    if (!event->plan) return;
    seen->plans++;
    tn_plan_release(seen->read_back);
    seen->read_back = through_text(event->plan);
}

/* Returns the checksum of the results. */
static uint32_t run_recording(json_t *recording, Observations *seen) {
    const char *op = json_string_value(json_object_get(recording, "op")), *name;
    json_t *value;
    char buffer[200];
    ck_assert_ptr_nonnull(op);
    tn_call *call = call_of(op, json_object_get(recording, "args"));
    tn_context *own;
    OK(tn_context_clone(&own, context));
    OK(tn_context_set_tracer(own, seen ? observe : NULL, seen));
    json_object_foreach (json_object_get(recording, "settings"), name, value)
        OK(tn_context_set(own, name, text_of(value, buffer, sizeof buffer)));
    json_object_foreach (json_object_get(recording, "inputs"), name, value)
        OK(tn_call_set_tensor(call, name, input_of(value)));

    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    uint32_t crc = 0;
    OK(tn_call_run(own, results, call));
    const tn_tensor *all[] = {results[0],
                              results[1],
                              results[2],
                              results[3],
                              results[4],
                              tn_call_tensor(call, "running_mean"),
                              tn_call_tensor(call, "running_var")};
    for (int i = 0; i < COUNT_OF(all); i++)
        if (all[i]) crc = crc_of(crc, all[i]);
    for (int i = 0; i < COUNT_OF(results); i++)
        tn_tensor_release(results[i]);
    tn_call_release(call);
    tn_context_release(own);
    return crc;
}

/* The simulator only guesses at the kernels that cuBLAS and cuDNN choose. */
static bool needs_a_real_gpu(const tn_claim *rule) {
    return rule && rule->on_cuda == TN_VERIFIED && rule->on_sim != TN_VERIFIED;
}

/* `cuda` lacks some of PyTorch's own kernels, such as its depthwise convolutions. */
static bool needs_the_simulator(const tn_claim *rule) {
    return rule && rule->on_sim == TN_VERIFIED && rule->on_cuda == TN_APPROXIMATE;
}

/* Every recording was verified when it was made. Only another machine may lower that label. */
static tn_fidelity expected_fidelity(const tn_trace_event *kernel) {
    if (device.type == TN_DEVICE_SIM && needs_a_real_gpu(kernel->claim))
        return kernel->claim->on_sim;
    if (on_gpu() && needs_the_simulator(kernel->claim)) return kernel->claim->on_cuda;
    const tn_device_info *here;
    OK(tn_device_describe(&here, device));
    const bool is_recorded_machine =
        on_gpu() ? here->compute_capability == 90 && here->processors == 132
                 : device.type == TN_DEVICE_SIM || strcmp(kernel->target, "scalar") != 0;
    const char *caveat = kernel->caveat;
    const bool has_other_library =
        caveat && (strstr(caveat, "that is loaded") || strstr(caveat, "C library"));
    return caveat && (!is_recorded_machine || has_other_library) ? TN_ASSUMED : TN_VERIFIED;
}

static void check_recording(const char *file, int line, bool imitates_pytorch) {
    json_t *recording = read_line(file, line);
    const char *op = json_string_value(json_object_get(recording, "op"));
    Observations seen = {0};
    const uint32_t crc = run_recording(recording, &seen);
    const tn_fidelity label = seen.weakest.fidelity;
    /* A kernel that races gave these bits in one run. The simulator always does. */
    const bool races = json_object_get(recording, "races");
    const tn_fidelity promised = races ? TN_ASSUMED : expected_fidelity(&seen.weakest);
    ck_assert_msg(label == (imitates_pytorch ? promised : TN_IMITATES_NOTHING),
                  "%s in line %d of %s is labelled %s", op, line + 1, file,
                  tn_fidelity_name(label));
    const bool is_claimed = !imitates_pytorch || label == TN_VERIFIED ||
                            device.type == TN_DEVICE_CPU || (races && !on_gpu());
    ck_assert_msg(!is_claimed || crc == json_integer_value(json_object_get(recording, "crc")),
                  "%s in line %d of %s has other bits, whose CRC is %u", op, line + 1, file, crc);

    /* A given plan applies to every kernel of a call, and CUDA takes none. */
    if (seen.plans == 1 && !on_gpu()) {
        OK(tn_context_set_plan(context, seen.read_back));
        ck_assert_msg(run_recording(recording, NULL) == crc,
                      "the plan of %s in line %d of %s lost something as text", op, line + 1, file);
    }
    tn_plan_release(seen.read_back);
    json_decref(recording);
}

/* Of PyTorch's fused kernels for attention, `cuda` has only cuDNN's. */
static bool is_only_simulated(int line) {
    json_t *recording = read_line("h100", line);
    const char *backend =
        json_string_value(json_object_get(json_object_get(recording, "settings"), "attention"));
    const bool is_absent = backend && (!strcmp(backend, "flash") || !strcmp(backend, "efficient"));
    json_decref(recording);
    return is_absent;
}

START_TEST(a_gpu_gives_the_h100s_bits) {
    if (on_gpu() && is_only_simulated(_i)) return;
    if (device.type == TN_DEVICE_CPU) device = tn_sim(TN_SIM_H100);
    OK(tn_context_set(context, "profile", "torch"));
    check_recording("h100", _i, true);
}
END_TEST

/* These lines never change: other bits would be another profile. */
START_TEST(the_portable_profile_keeps_its_promise) {
    OK(tn_context_set(context, "profile", "portable"));
    check_recording("portable-1", _i, false);
}
END_TEST

/* Nor do these. Another generation of GPU has bits of its own. */
START_TEST(the_invariant_profile_keeps_its_promise) {
    const tn_device_info *here;
    if (device.type == TN_DEVICE_CPU) device = tn_sim(TN_SIM_H100);
    OK(tn_device_describe(&here, device));
    if (here->compute_capability != 90) return;
    OK(tn_context_set(context, "profile", "invariant"));
    check_recording("invariant-1-h100", _i, false);
}
END_TEST

/* Recorded on an H100, for one float of every 2^18. */
static const struct {
    const char *op, *arguments;
    uint32_t crc;
} functions[] = {
    {"exp", "{}", 0xc6122196},
    {"log", "{}", 0x4f46a378},
    {"sqrt", "{}", 0x4b4e55ce},
    {"rsqrt", "{}", 0x871fb43f},
    {"tanh", "{}", 0x0159f670},
    {"sigmoid", "{}", 0xb5c0f91e},
    {"erf", "{}", 0x6b5a0819},
    {"gelu", "{}", 0xb79fd940},
    {"silu", "{}", 0x9a3ed9c3},
    {"gelu", "{\"approximate\": \"tanh\"}", 0x56f8304e},
    {"sin", "{}", 0xfc4d8543},
    {"cos", "{}", 0x7cf5e786},
    {"expm1", "{}", 0x0072f7a2},
    {"exp2", "{}", 0x62cbf8dd},
    {"log1p", "{}", 0xc6944a5b},
    {"log2", "{}", 0x27a30ef7},
    {"log10", "{}", 0xa071f013},
    {"tan", "{}", 0x47b6ce49},
    {"asin", "{}", 0x39f65106},
    {"acos", "{}", 0xa5ad08ba},
    {"atan", "{}", 0x31fc7cc1},
    {"sinh", "{}", 0x25a92deb},
    {"cosh", "{}", 0xf3fb67af},
    {"asinh", "{}", 0x3ea34e69},
    {"acosh", "{}", 0xc55d2f8c},
    {"atanh", "{}", 0x530d1f0e},
    {"erfc", "{}", 0x9b81b650},
    {"erfinv", "{}", 0x87ba13f7},
    {"pow", "{\"exponent\": \"1.7\"}", 0x1cb9db51},
    {"pow", "{\"exponent\": \"-5\"}", 0xd4c048d2},
};

START_TEST(functions_give_the_h100s_bits_across_all_floats) {
    enum { COUNT = 1 << 14, OFFSET = 77777 };
    uint32_t *bits = zeroed(COUNT, sizeof *bits);
    for (uint32_t i = 0; i < COUNT; i++)
        bits[i] = (i << 18) + OFFSET;
    tn_tensor **x = slot(), **y = slot();
    json_t *arguments = json_loads(functions[_i].arguments, 0, NULL);
    tn_call *call = call_of(functions[_i].op, arguments);
    OK(tn_from_host(context, x, bits, TN_INTS(COUNT), TN_FLOAT32, tn_sim(TN_SIM_H100)));
    OK(tn_call_set_tensor(call, "input", *x));
    OK(tn_call_run(context, y, call));
    ck_assert_uint_eq(crc_of(0, *y), functions[_i].crc);
    tn_call_release(call);
    json_decref(arguments);
}
END_TEST

START_TEST(the_cpu_gives_pytorchs_bits) {
    check_recording("cpu", _i, true);
}
END_TEST

static int64_t integer_in(const json_t *recording, const char *name) {
    return json_integer_value(json_object_get(recording, name));
}

/* A line that tests/pytorch/check_draws.py recorded. */
static void check_draw(const json_t *recording, Observations *seen) {
    const tn_gpu_draw draw = {(tn_gpu_distribution)integer_in(recording, "distribution"),
                              .a = json_number_value(json_object_get(recording, "a")),
                              .b = json_number_value(json_object_get(recording, "b"))};
    tn_gpu_generator generator = {(uint64_t)integer_in(recording, "seed"),
                                  (uint64_t)integer_in(recording, "offset")};
    tn_dtype dtype;
    tn_context *own;
    tn_tensor **numbers = slot();
    OK(tn_dtype_parse(&dtype, json_string_value(json_object_get(recording, "dtype"))));
    OK(tn_empty(context, numbers, TN_INTS(integer_in(recording, "count")), dtype, device));
    OK(tn_context_clone(&own, context));
    OK(tn_context_set_tracer(own, observe, seen));
    OK(tn_draw_as_gpu(own, *numbers, &generator, &draw));
    tn_context_release(own);
    ck_assert_int_eq(crc_of(0, *numbers), integer_in(recording, "crc"));
    ck_assert_int_eq((int64_t)generator.offset, integer_in(recording, "next_offset"));
}

static void check_all_draws(Observations *seen) {
    json_t *recording;
    for (int line = 0; (recording = read_line("h100-draws", line)); line++) {
        check_draw(recording, seen);
        json_decref(recording);
    }
}

static void run_all_recordings(const char *file, Observations *seen) {
    json_t *recording;
    for (int line = 0; (recording = read_line(file, line)); line++) {
        run_recording(recording, seen);
        json_decref(recording);
        release_kept();
    }
    tn_plan_release(seen->read_back);
}

/* The simulator applies the same rules as a real GPU, so it can tell which rule a call falls under.
 */
START_TEST(every_verified_rule_has_a_recording) {
    const bool of_gpu = _i;
    Observations seen = {0};
    if (of_gpu) device = tn_sim(TN_SIM_H100);
    if (of_gpu) check_all_draws(&seen);
    run_all_recordings(of_gpu ? "h100" : "cpu", &seen);
    char missing[2000] = "";
    const tn_claim *rule;
    for (int i = 0; (rule = tn_claim_at(i)); i++) {
        const bool is_verified = of_gpu
                                     ? rule->on_sim == TN_VERIFIED || rule->on_cuda == TN_VERIFIED
                                     : rule->on_cpu == TN_VERIFIED;
        const size_t length = strlen(missing);
        if (is_verified && !*place_of(&seen, rule))
            snprintf(missing + length, sizeof missing - length, " [%s]", rule->calls);
    }
    ck_assert_msg(!missing[0], "%s.jsonl has no recording of%s", of_gpu ? "h100" : "cpu", missing);
}
END_TEST

/* With no file there is still a first line, to fail. */
void add_recorded_tests(TCase *tests) {
    const int on_h100 = count_lines("h100"), on_cpu = count_lines("cpu"),
              pinned = count_lines("portable-1"), invariant = count_lines("invariant-1-h100");
    tcase_add_loop_test(tests, functions_give_the_h100s_bits_across_all_floats, 0,
                        COUNT_OF(functions));
    tcase_add_loop_test(tests, the_portable_profile_keeps_its_promise, 0, pinned ? pinned : 1);
    tcase_add_loop_test(tests, the_invariant_profile_keeps_its_promise, 0,
                        invariant ? invariant : 1);
    if (is_backend("cpu")) tcase_add_loop_test(tests, every_verified_rule_has_a_recording, 0, 2);
    if (is_backend("cpu"))
        tcase_add_loop_test(tests, the_cpu_gives_pytorchs_bits, 0, on_cpu ? on_cpu : 1);
    else
        tcase_add_loop_test(tests, a_gpu_gives_the_h100s_bits, 0, on_h100 ? on_h100 : 1);
}

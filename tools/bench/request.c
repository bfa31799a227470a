#include "tools/bench/request.h"

#include "tools/subject.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_SECONDS = 3600 };

static int choose(const char *option, const char *text, const char *const *names, int count) {
    Label known = {""};
    for (int i = 0; i < count; i++) {
        if (strcmp(text, names[i]) == 0) return i;
        label_append(&known, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", names[i]);
    }
    die("%s takes %s, not '%s'", option, known.chars, text);
}

static double parse_seconds(const char *text) {
    char *end;
    const double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= LONGEST_SECONDS))
        die("--time takes 0 to %d seconds, not '%s'", LONGEST_SECONDS, text);
    return seconds;
}

static void read_words(Request *request, const Options *options) {
    int op_count = 0;
    while (tn_op_at(op_count))
        op_count++;
    request->subjects = allocate(options->word_count + op_count, sizeof(Subject));
    request->arguments = allocate(options->word_count, sizeof(Assignment));
    for (int i = 0; i < options->word_count; i++) {
        const char *word = options->words[i];
        if (strchr(word, '=') && !file_exists(word))
            request->arguments[request->argument_count++] = parse_assignment(word);
        else
            request->subjects[request->subject_count++].name = word;
    }
    request->takes_every_op = request->subject_count == 0;
    if (request->takes_every_op && request->argument_count > 0)
        die("the argument '%s' needs an op to apply to", request->arguments[0].name.chars);
    for (int i = 0; request->takes_every_op && i < op_count; i++)
        request->subjects[request->subject_count++].name = tn_op_at(i)->name;
}

/* A list that is not given has one entry, the default. */
static int64_t times(int64_t combinations, int count) {
    if (count > 0) combinations *= count;
    if (combinations > MOST_ROWS) die("those lists combine to more than %d rows", MOST_ROWS);
    return combinations;
}

static int64_t count_choices(const List *lists, int count) {
    int64_t choices = 1;
    for (int i = 0; i < count; i++)
        choices = times(choices, lists[i].count);
    return choices;
}

/* A call without arguments, of the op that the word names or that its case file holds. */
static tn_call *bare_call(const Request *request, const char *subject) {
    tn_call *call;
    if (names_an_op(subject)) {
        check(tn_call_create(&call, subject));
        return call;
    }
    if (request->options->shape_count > 0)
        die("--shape does not apply to %s, since a case has its own", subject);
    tn_bundle *bundle = open_tensors(subject);
    const char *op = tn_bundle_metadata(bundle, "op");
    if (!op) die("%s is not a case file: it names no op", subject);
    check(tn_call_create(&call, op));
    tn_bundle_release(bundle);
    return call;
}

static void read_subject(Subject *subject, const Request *request) {
    const Options *options = request->options;
    tn_call *call = bare_call(request, subject->name);
    subject->values = allocate(request->argument_count, sizeof(List));
    for (int i = 0; i < request->argument_count; i++) {
        const Assignment *argument = &request->arguments[i];
        const tn_param_info *param = find_param(call, argument->name.chars);
        if (!param) check(tn_call_set(call, argument->name.chars, argument->value));
        subject->values[i] = split_values(param, argument->value);
    }
    for (int i = 0; i < options->shape_count; i++)
        add_shapes(&subject->shapes, options->shapes[i], tn_call_op(call));
    tn_call_release(call);

    const int64_t lengths[] = {request->devices.count,
                               count_choices(request->settings, options->setting_count),
                               request->dtypes.count,
                               request->layouts.count,
                               count_choices(subject->values, request->argument_count),
                               subject->shapes.count};
    subject->row_count = 1;
    for (int i = 0; i < COUNT_OF(lengths); i++)
        subject->row_count = times(subject->row_count, (int)lengths[i]);
}

Request read_request(const Options *options) {
    static const char *const caches[] = {"cold", "warm"};
    Request request = {
        options,
        .devices = split_list(options->device ? options->device : "cpu"),
        .dtypes = split_list(options->dtype),
        .layouts = split_list(options->layout),
        .settings = allocate(options->setting_count, sizeof(List)),
        .cold = !options->cache || choose("--cache", options->cache, caches, COUNT_OF(caches)) == 0,
        .seconds = options->time ? parse_seconds(options->time) : 0.5,
    };
    if (options->reference)
        request.reference =
            (Reference)choose("--reference", options->reference, reference_names, REFERENCE_COUNT);
    for (int i = 0; i < options->setting_count; i++)
        request.settings[i] = split_list(options->settings[i].value);
    read_words(&request, options);
    for (int i = 0; i < request.subject_count; i++)
        read_subject(&request.subjects[i], &request);

    tn_context *context;
    check(tn_context_create(&context));
    for (int64_t i = 0, count = count_benchmarks(&request); i < count; i++) {
        const Benchmark benchmark = benchmark_at(&request, i);
        apply_benchmark_settings(context, &benchmark);
    }
    tn_context_release(context);
    return request;
}

static void free_lists(List *lists, int count) {
    for (int i = 0; i < count; i++)
        free_list(lists[i]);
    free(lists);
}

void free_request(Request *request) {
    free_lists(request->settings, request->options->setting_count);
    for (int i = 0; i < request->subject_count; i++) {
        free_lists(request->subjects[i].values, request->argument_count);
        free(request->subjects[i].shapes.items);
    }
    free_list(request->devices);
    free_list(request->dtypes);
    free_list(request->layouts);
    free(request->subjects);
    free(request->arguments);
}

int64_t count_benchmarks(const Request *request) {
    int64_t count = 0;
    for (int i = 0; i < request->subject_count; i++)
        count = times(count + request->subjects[i].row_count, 1);
    return count;
}

/* Takes the lowest digit of `*index`, in the base `count`. */
static int64_t take_digit(int64_t *index, int64_t count) {
    const int64_t digit = *index % count;
    *index /= count;
    return digit;
}

static const char *take_item(int64_t *index, const List *list) {
    return list->count > 0 ? list->items[take_digit(index, list->count)] : NULL;
}

static void read_device(Benchmark *benchmark, const char *name) {
    static const char *const peers[] = {"torch:", "torch.compile:"};
    const char *device = name;
    for (int i = 0; i < COUNT_OF(peers); i++)
        if (strncmp(name, peers[i], strlen(peers[i])) == 0) {
            benchmark->peer = name;
            device += strlen(peers[i]);
        }
    if (benchmark->peer ? strcmp(device, "cpu") != 0 && strncmp(device, "cuda", strlen("cuda")) != 0
                        : strncmp(name, "torch", strlen("torch")) == 0)
        die("PyTorch's devices are torch:cpu, torch:cuda, torch.compile:cpu and "
            "torch.compile:cuda, not '%s'",
            name);
    const tn_device_info *present;
    check(tn_device_parse(&benchmark->device, device));
    check(tn_device_describe(&present, benchmark->device));
}

Benchmark benchmark_at(const Request *request, int64_t index) {
    const Subject *subject = request->subjects;
    for (; index >= subject->row_count; subject++)
        index -= subject->row_count;
    Benchmark benchmark = {request, .subject = subject};
    read_device(&benchmark, take_item(&index, &request->devices));
    benchmark.choice_of_settings =
        take_digit(&index, count_choices(request->settings, request->options->setting_count));

    const char *dtype = take_item(&index, &request->dtypes);
    if (dtype) check(tn_dtype_parse(&benchmark.format, dtype));
    if (benchmark.format == TN_FLOAT80)
        die("no tensor holds float80; try --set accumulator=float80");

    const char *layout = take_item(&index, &request->layouts);
    benchmark.has_layout = layout != NULL;
    if (layout) benchmark.layout = (Layout)choose("--layout", layout, layout_names, LAYOUT_COUNT);

    benchmark.choice_of_arguments =
        take_digit(&index, count_choices(subject->values, request->argument_count));
    if (subject->shapes.count > 0) benchmark.shape = subject->shapes.items[index];
    return benchmark;
}

Assignment argument_of(const Benchmark *benchmark, int index) {
    Assignment argument = benchmark->request->arguments[index];
    int64_t choice = benchmark->choice_of_arguments;
    for (int i = 0; i <= index; i++)
        argument.value = take_item(&choice, &benchmark->subject->values[i]);
    return argument;
}

Label apply_benchmark_settings(tn_context *context, const Benchmark *benchmark) {
    const Options *options = benchmark->request->options;
    if (benchmark->format == TN_TF32) {
        check(tn_context_set(context, "matmul_tf32", "true"));
        check(tn_context_set(context, "conv_tf32", "true"));
    }
    int64_t choice = benchmark->choice_of_settings;
    for (int i = 0; i < options->setting_count; i++)
        check(tn_context_set(context, options->settings[i].name.chars,
                             take_item(&choice, &benchmark->request->settings[i])));
    check(tn_context_set_plan(context, options->plan));

    /* In the library's order and spelling, so that runs match however they were asked for. */
    Label words = {""}, value;
    const tn_setting_info *setting;
    for (int s = 0; (setting = tn_setting_at(s)); s++) {
        bool is_given = false;
        for (int i = 0; i < options->setting_count; i++)
            is_given |= strcmp(options->settings[i].name.chars, setting->name) == 0;
        check(tn_context_get(context, value.chars, sizeof value.chars, setting->name));
        if (is_given)
            label_append(&words, "%s%s=%s", *words.chars ? " " : "", setting->name, value.chars);
    }
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        if (tn_plan_get(options->plan, value.chars, sizeof value.chars, field->name) == TN_OK)
            label_append(&words, "%splan.%s=%s", *words.chars ? " " : "", field->name, value.chars);
    return words;
}

#include "tools/bench/request.h"

#include "tools/subject.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TRIALS = 10000, LONGEST_SECONDS = 3600 };

const char *const reference_names[REFERENCE_COUNT] = {"auto", "exact", "float64", "none"};

static List split_list(const char *text) {
    List list = {allocate(text ? (int64_t)strlen(text) + 1 : 0, sizeof(Label)), 0};
    for (const char *at = text; at;) {
        const size_t length = strcspn(at, ",");
        label_append(&list.items[list.count++], "%.*s", (int)length, at);
        at = at[length] ? at + length + 1 : NULL;
    }
    return list;
}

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
    request->subjects = allocate(options->word_count + op_count, sizeof(char *));
    request->arguments = allocate(options->word_count, sizeof(Assignment));
    for (int i = 0; i < options->word_count; i++) {
        const char *word = options->words[i];
        if (strchr(word, '=') && !file_exists(word))
            request->arguments[request->argument_count++] = parse_assignment(word);
        else
            request->subjects[request->subject_count++] = word;
    }
    request->takes_every_op = request->subject_count == 0;
    if (request->takes_every_op && request->argument_count > 0)
        die("the argument '%s' needs an op to apply to", request->arguments[0].name.chars);
    for (int i = 0; request->takes_every_op && i < op_count; i++)
        request->subjects[request->subject_count++] = tn_op_at(i)->name;
}

static void check_subject(const Request *request, const char *subject) {
    if (!names_an_op(subject)) {
        if (request->options->shape_count > 0)
            die("--shape does not apply to %s, since a case has its own", subject);
        tn_bundle_release(open_tensors(subject));
        return;
    }
    tn_call *call;
    check(tn_call_create(&call, subject));
    for (int i = 0; i < request->argument_count; i++) {
        const Assignment *argument = &request->arguments[i];
        if (!find_param(call, argument->name.chars))
            check(tn_call_set(call, argument->name.chars, argument->value));
    }
    tn_call_release(call);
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
        check_subject(&request, request.subjects[i]);

    tn_context *context;
    check(tn_context_create(&context));
    for (int64_t i = 0; i < count_benchmarks(&request); i++) {
        const Benchmark benchmark = benchmark_at(&request, i);
        apply_benchmark_settings(context, &benchmark);
    }
    tn_context_release(context);
    return request;
}

void free_request(Request *request) {
    for (int i = 0; i < request->options->setting_count; i++)
        free(request->settings[i].items);
    free(request->settings);
    free(request->devices.items);
    free(request->dtypes.items);
    free(request->layouts.items);
    free(request->subjects);
    free(request->arguments);
}

/* A list that is not given has one entry, the default. */
static int64_t times(int64_t combinations, int count) {
    if (count > 0) combinations *= count;
    if (combinations > MOST_TRIALS) die("those lists combine to more than %d rows", MOST_TRIALS);
    return combinations;
}

static int64_t count_choices_of_settings(const Request *request) {
    int64_t count = 1;
    for (int i = 0; i < request->options->setting_count; i++)
        count = times(count, request->settings[i].count);
    return count;
}

int64_t count_benchmarks(const Request *request) {
    const int lengths[] = {request->dtypes.count, request->devices.count, request->layouts.count,
                           request->options->shape_count, request->subject_count};
    int64_t count = count_choices_of_settings(request);
    for (int i = 0; i < COUNT_OF(lengths); i++)
        count = times(count, lengths[i]);
    return count;
}

/* Takes the lowest digit of `*index`, in the base `count`. */
static int64_t take_digit(int64_t *index, int64_t count) {
    const int64_t digit = *index % count;
    *index /= count;
    return digit;
}

static const char *take_item(int64_t *index, const List *list) {
    return list->count > 0 ? list->items[take_digit(index, list->count)].chars : NULL;
}

Benchmark benchmark_at(const Request *request, int64_t index) {
    const Options *options = request->options;
    Benchmark benchmark = {request, .choice_of_settings =
                                        take_digit(&index, count_choices_of_settings(request))};
    const char *dtype = take_item(&index, &request->dtypes);
    if (dtype) check(tn_dtype_parse(&benchmark.format, dtype));
    if (benchmark.format == TN_FLOAT80)
        die("no tensor holds float80; try --set accumulator=float80");

    const tn_device_info *present;
    check(tn_device_parse(&benchmark.device, take_item(&index, &request->devices)));
    check(tn_device_describe(&present, benchmark.device));

    const char *layout = take_item(&index, &request->layouts);
    benchmark.has_layout = layout != NULL;
    if (layout) benchmark.layout = (Layout)choose("--layout", layout, layout_names, LAYOUT_COUNT);

    if (options->shape_count > 0) {
        const char *shape = options->shapes[take_digit(&index, options->shape_count)];
        if (!parse_dims(&benchmark.shape, shape, "x,"))
            die("expected a shape such as 8x64x56x56, of %d dims at most, not '%s'", MAX_RANK,
                shape);
    }
    benchmark.subject = request->subjects[index];
    return benchmark;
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

#include "tools/options.h"

#include <stdlib.h>
#include <string.h>

typedef enum Form { FLAG, VALUE, ONE_SETTING, ANY_SETTING, PLAN_FIELD, SHAPE } Form;

static const struct Option {
    const char *name;
    unsigned commands;
    Form form;
    size_t field; /* for a flag or a value */
} known_options[] = {
    {"--device", RUN | BENCH, VALUE, offsetof(Options, device)},
    {"--profile", RUN | BENCH, ONE_SETTING, 0},
    {"--threads", RUN | BENCH, ONE_SETTING, 0},
    {"--isa", RUN | BENCH, ONE_SETTING, 0},
    {"--set", RUN | BENCH | EXPLAIN, ANY_SETTING, 0},
    {"--plan", RUN | BENCH, PLAN_FIELD, 0},
    {"--trace", RUN, FLAG, offsetof(Options, trace)},
    {"--output", RUN | BENCH | MACHINE, VALUE, offsetof(Options, output)},
    {"-o", RUN | BENCH | MACHINE, VALUE, offsetof(Options, output)},
    {"--a", EXPLAIN, VALUE, offsetof(Options, side_a)},
    {"--b", EXPLAIN, VALUE, offsetof(Options, side_b)},
    {"--json", EXPLAIN | BENCH, FLAG, offsetof(Options, json)},
    {"--html", EXPLAIN | BENCH, VALUE, offsetof(Options, html)},
    {"--dtype", BENCH, VALUE, offsetof(Options, dtype)},
    {"--shape", BENCH, SHAPE, 0},
    {"--layout", BENCH, VALUE, offsetof(Options, layout)},
    {"--cache", BENCH, VALUE, offsetof(Options, cache)},
    {"--time", BENCH, VALUE, offsetof(Options, time)},
    {"--reference", BENCH, VALUE, offsetof(Options, reference)},
    {"--baseline", BENCH, VALUE, offsetof(Options, baseline)},
    {"--csv", BENCH, FLAG, offsetof(Options, csv)},
    {"--help", ~0U, FLAG, offsetof(Options, help)},
    {"-h", ~0U, FLAG, offsetof(Options, help)},
};

static const struct Option *find_option(Command command, const char *argument) {
    const size_t length = strcspn(argument, "=");
    for (const struct Option *option = known_options;
         option < known_options + COUNT_OF(known_options); option++)
        if (option->commands & command && strlen(option->name) == length &&
            strncmp(option->name, argument, length) == 0)
            return option;
    die("this command has no option '%.*s'; see tenon --help", (int)length, argument);
}

Assignment parse_assignment(const char *text) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text) die("expected NAME=VALUE, not '%s'", text);
    Assignment assignment = {.value = equals + 1};
    label_append(&assignment.name, "%.*s", (int)(equals - text), text);
    return assignment;
}

static void store_option(Options *options, const struct Option *option, const char *value) {
    if (option->form == FLAG || option->form == VALUE) {
        memcpy((char *)options + option->field, &value, sizeof value);
        return;
    }
    if (option->form == SHAPE) {
        options->shapes[options->shape_count++] = value;
        return;
    }
    if (option->form == PLAN_FIELD) {
        const Assignment field = parse_assignment(value);
        if (!options->plan) check(tn_plan_create(&options->plan));
        check(tn_plan_set(options->plan, field.name.chars, field.value));
        return;
    }
    Assignment setting = {.value = value};
    if (option->form == ANY_SETTING)
        setting = parse_assignment(value);
    else
        label_append(&setting.name, "%s", option->name + strlen("--"));
    options->settings[options->setting_count++] = setting;
}

Options parse_options(Command command, int count, char *const *arguments) {
    Options options = {.words = allocate(count, sizeof(char *)),
                       .shapes = allocate(count, sizeof(char *)),
                       .settings = allocate(count, sizeof(Assignment))};
    bool only_words = false;
    for (int i = 0; i < count; i++) {
        const char *argument = arguments[i];
        if (only_words || argument[0] != '-') {
            options.words[options.word_count++] = argument;
            continue;
        }
        only_words = strcmp(argument, "--") == 0;
        if (only_words) continue;
        const struct Option *option = find_option(command, argument);
        const char *equals = strchr(argument, '=');
        if (option->form == FLAG && equals) die("%s takes no value", option->name);
        if (option->form != FLAG && !equals && i + 1 == count)
            die("%s needs a value", option->name);
        store_option(&options, option,
                     option->form == FLAG ? argument
                     : equals             ? equals + 1
                                          : arguments[++i]);
    }
    return options;
}

void free_options(Options *options) {
    free(options->words);
    free(options->shapes);
    free(options->settings);
    tn_plan_release(options->plan);
}

tn_device chosen_device(const Options *options) {
    tn_device device;
    const tn_device_info *present;
    check(tn_device_parse(&device, options->device ? options->device : "cpu"));
    check(tn_device_describe(&present, device));
    return device;
}

void apply_options(tn_context *context, const Options *options) {
    check(tn_context_set_plan(context, options->plan));
    for (int i = 0; i < options->setting_count; i++)
        check(tn_context_set(context, options->settings[i].name.chars, options->settings[i].value));
}

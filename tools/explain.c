/* tenon explain */
#include "tools/explain/explain.h"

#include "tools/subject.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static tn_status make_call(const void *options, tn_context *context, tn_call **call,
                           tn_device device) {
    *call = load_subject(options, context, device);
    apply_options(context, options);
    return TN_OK;
}

static void show_progress(const char *activity) {
    fprintf(stderr, "\r\033[K%.70s%s", activity, activity[0] ? "..." : "");
}

/* NULL if the side is a device. */
static tn_bundle *open_side(const char *side) {
    if (!side) return NULL;
    Label first = {""};
    tn_device device;
    label_append(&first, "%.*s", (int)strcspn(side, ","), side);
    if (tn_device_parse(&device, first.chars) == TN_OK) return NULL;
    if (!strpbrk(first.chars, "./") && access(side, F_OK) != 0)
        die("%s; or name a file of results", tn_last_error());
    return open_tensors(side);
}

static void write_page(FILE *file, const void *explanation) {
    write_html(file, explanation, advice_of(explanation));
}

int command_explain(const Options *options) {
    if (options->word_count == 0) die("explain needs a case file or an op; see tenon --help");
    tn_bundle *observed[] = {open_side(options->side_a), open_side(options->side_b)};
    const Question question = {make_call,
                               options,
                               {options->side_a, options->side_b},
                               {observed[0], observed[1]},
                               isatty(STDERR_FILENO) ? show_progress : NULL};
    static Explanation explanation;
    Label error;
    const bool succeeded = explain(&explanation, &error, &question);
    if (question.progress) show_progress("");
    tn_bundle_release(observed[0]);
    tn_bundle_release(observed[1]);
    if (!succeeded) die("%s", error.chars);

    if (options->html) save_text(options->html, write_page, &explanation);
    if (!options->json)
        write_text(stdout, &explanation, advice_of(&explanation));
    else if (!write_json(stdout, &explanation, advice_of(&explanation)))
        die("cannot write to standard output");
    return explanation.verdict == VERDICT_FAULT ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

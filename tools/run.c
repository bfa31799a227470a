/* tenon run */
#include "tools/print.h"
#include "tools/subject.h"

#include <stdio.h>
#include <stdlib.h>

static void print_library_call(const tn_library_call *call) {
    fprintf(stderr, "    %s call: %s %s\n", call->library, call->kind,
            list_label(call->dims).chars);
    fprintf(stderr, "    %s kernel: %s (%s)\n", call->library,
            call->kernel ? call->kernel : "not in the machine file",
            tn_choice_source_name(call->source));
    if (call->summary) fprintf(stderr, "    %s\n", call->summary);
}

static void print_event(const tn_trace_event *event) {
    fprintf(stderr, "%s: kernel %s on %s, accumulator %s, math %s", event->op, event->kernel,
            event->target, tn_dtype_name(event->accumulator), event->math);
    fprintf(stderr, event->claim ? ", %s\n" : "\n", tn_fidelity_name(event->fidelity));
    if (event->library_call) print_library_call(event->library_call);
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++) {
        char value[400];
        if (tn_plan_get(event->plan, value, sizeof value, field->name) == TN_OK)
            fprintf(stderr, "    %s: %s\n", field->name, value);
    }
}

typedef struct TraceSummary {
    bool prints;
    tn_trace_event weakest;
} TraceSummary;

/* Keeps the kernel with the weakest label. On a tie, one with a plan is more informative than a
 * copy. */
static void watch_event(const tn_trace_event *event, void *user) {
    TraceSummary *watch = user;
    if (watch->prints) print_event(event);
    if (!watch->weakest.claim || event->fidelity < watch->weakest.fidelity ||
        (event->fidelity == watch->weakest.fidelity && event->plan))
        watch->weakest = *event;
}

/* Returns the results, named "0", "1", ..., and then the arguments that the op updated. */
static tn_bundle *run_call(const tn_context *context, const tn_call *call) {
    const tn_op_info *op = tn_call_op(call);
    tn_tensor **results = allocate(op->result_count, sizeof(void *));
    check(tn_call_run(context, results, call));
    tn_bundle *outputs;
    check(tn_bundle_create(&outputs));
    for (int i = 0; i < op->result_count; i++) {
        Label name = {""};
        label_append(&name, "%d", i);
        if (results[i]) check(tn_bundle_set_tensor(outputs, name.chars, results[i]));
        tn_tensor_release(results[i]);
    }
    free(results);
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(op, i)); i++)
        if (tn_call_updates(call, param->name))
            check(tn_bundle_set_tensor(outputs, param->name, tn_call_tensor(call, param->name)));
    return outputs;
}

int command_run(const Options *options) {
    if (options->word_count == 0) die("run needs a case file or an op; see tenon --help");
    const tn_device device = chosen_device(options);
    tn_context *context;
    check(tn_context_create(&context));
    tn_call *call = load_subject(options, context, device);
    TraceSummary watch = {.prints = options->trace};
    check(tn_context_set_tracer(context, watch_event, &watch));

    tn_bundle *outputs = run_call(context, call);
    check(tn_context_set_tracer(context, NULL, NULL));
    const char *fidelity = tn_fidelity_name(watch.weakest.fidelity);
    if (watch.weakest.claim) {
        fprintf(stderr, "PyTorch's bits: %s (%s), as of version " TN_PYTORCH_VERSION "\n", fidelity,
                watch.weakest.claim->calls);
        if (watch.weakest.caveat)
            fprintf(stderr, "It is not verified, because %s.\n", watch.weakest.caveat);
        check(tn_bundle_set_metadata(outputs, "fidelity", fidelity));
    }
    if (options->output) check(tn_bundle_save(context, outputs, options->output));
    for (int i = 0; !options->output && i < tn_bundle_count(outputs); i++) {
        const char *name = tn_bundle_name(outputs, i);
        print_tensor(context, name, tn_bundle_tensor(outputs, name));
    }
    tn_bundle_release(outputs);
    tn_call_release(call);
    tn_context_release(context);
    return EXIT_SUCCESS;
}

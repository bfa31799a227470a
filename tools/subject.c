#include "tools/subject.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool names_an_op(const char *word) {
    for (int i = 0; tn_op_at(i); i++)
        if (strcmp(tn_op_at(i)->name, word) == 0) return true;
    return !strpbrk(word, "./") && access(word, F_OK) != 0; /* then it is a misspelt one */
}

static const tn_param_info *find_param(const tn_call *call, const char *name) {
    const tn_param_info *param;
    for (int i = 0; (param = tn_op_param(tn_call_op(call), i)); i++)
        if (strlen(param->name) == strcspn(name, ".") &&
            strncmp(param->name, name, strlen(param->name)) == 0)
            break;
    return param;
}

static tn_tensor *parse_list(const char *text, tn_device device) {
    float *values = allocate((int64_t)strlen(text), sizeof *values);
    int64_t count = 0;
    const char *at = text + 1;
    for (char *end; values[count] = strtof(at, &end), end != at; count++) {
        at = end + strspn(end, " ");
        at += *at == ',';
    }
    if (strcmp(at, "]") != 0) die("expected a flat list of numbers, not '%s'", text);
    tn_tensor *tensor;
    check(tn_from_host(NULL, &tensor, values, TN_INTS(count), TN_FLOAT32, device));
    free(values);
    return tensor;
}

static tn_tensor *load_tensor(const char *reference, tn_device device) {
    tn_bundle *bundle = open_tensors(reference);
    if (tn_bundle_count(bundle) != 1)
        die("%s holds %d tensors; choose one with %s:NAME", reference, tn_bundle_count(bundle),
            reference);
    tn_tensor *tensor;
    check(tn_to_device(NULL, &tensor, tn_bundle_tensor(bundle, tn_bundle_name(bundle, 0)), device));
    tn_bundle_release(bundle);
    return tensor;
}

static void set_argument(tn_call *call, Assignment argument, tn_device device) {
    const char *name = argument.name.chars;
    const tn_status as_text = tn_call_set(call, name, argument.value);
    const tn_param_info *param = find_param(call, name);
    if (as_text == TN_OK || !param ||
        (param->type > TN_PARAM_OPERAND && param->type != TN_PARAM_TENSORS)) {
        check(as_text);
        return;
    }
    tn_tensor *tensor =
        (argument.value[0] == '[' ? parse_list : load_tensor)(argument.value, device);
    check(tn_call_set_tensor(call, name, tensor));
    tn_tensor_release(tensor);
}

tn_call *load_subject(const Options *options, tn_context *context, tn_device device) {
    const char *subject = options->words[0];
    tn_call *call;
    check(names_an_op(subject) ? tn_call_create(&call, subject)
                               : tn_case_load(context, &call, subject, device));
    check(tn_call_set_device(call, device));
    for (int i = 1; i < options->word_count; i++)
        set_argument(call, parse_assignment(options->words[i]), device);
    return call;
}

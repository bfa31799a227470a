#include "tools/subject.h"

#include <stdlib.h>
#include <string.h>

bool names_an_op(const char *word) {
    if (tn_op_find(word)) return true;
    /* A misspelt op, or one with its module, gets a suggestion. */
    const bool has_module = strncmp(word, "torch.", 6) == 0 || strncmp(word, "F.", 2) == 0;
    return !strpbrk(word, has_module ? "/" : "./") && !file_exists(word);
}

const tn_param_info *find_param(const tn_call *call, const char *name) {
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
        die("%s holds %d tensors (%s); choose one with %s:NAME", reference, tn_bundle_count(bundle),
            tensor_names(bundle).chars, reference);
    tn_tensor *tensor;
    check(tn_to_device(NULL, &tensor, tn_bundle_tensor(bundle, tn_bundle_name(bundle, 0)), device));
    tn_bundle_release(bundle);
    return tensor;
}

void set_argument(tn_call *call, Assignment argument, tn_device device) {
    const char *name = argument.name.chars;
    const tn_status as_text = tn_call_set(call, name, argument.value);
    const tn_param_info *param = find_param(call, name);
    if (as_text == TN_OK || !param ||
        (param->type > TN_PARAM_OPERAND && param->type != TN_PARAM_TENSORS)) {
        check(as_text);
        return;
    }
    const bool is_list = argument.value[0] == '[' && !file_exists(argument.value);
    tn_tensor *tensor = (is_list ? parse_list : load_tensor)(argument.value, device);
    check(tn_call_set_tensor(call, name, tensor));
    tn_tensor_release(tensor);
}

tn_call *load_subject(const Options *options, tn_context *context, tn_device device) {
    const char *subject = options->words[0];
    tn_call *call;
    apply_options(context, options); /* loading needs element_allowance */
    check(names_an_op(subject) ? tn_call_create(&call, subject)
                               : tn_case_load(context, &call, subject, device));
    apply_options(context, options); /* again, to override the case's flags */
    check(tn_call_set_trusted(call, false));
    check(tn_call_set_device(call, device));
    for (int i = 1; i < options->word_count; i++)
        set_argument(call, parse_assignment(options->words[i]), device);
    return call;
}

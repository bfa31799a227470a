#include "tools/support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void die(const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    mask_controls(message);
    fflush(stdout);
    fprintf(stderr, "tenon: %s\n", message);
    _Exit(EXIT_TROUBLE);
}

void check(tn_status status) {
    if (status != TN_OK) die("%s", tn_last_error());
}

void insist(const Harness *harness, bool is_done) {
    if (!is_done) die("%s", harness->error.chars);
}

void finish_output(void) {
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write to standard output: %s", strerror(errno));
}

void *allocate(int64_t count, size_t size) {
    void *memory = calloc(count > 0 ? (size_t)count : 1, size);
    if (!memory) die("out of memory");
    return memory;
}

Element *read_elements(const tn_context *context, const tn_tensor *tensor) {
    const int64_t count = tn_tensor_numel(tensor);
    Element *elements = allocate(count, sizeof *elements);
    check(tn_to_host(context, elements, (size_t)count * sizeof *elements, tensor,
                     is_floating(tn_tensor_dtype(tensor)) ? TN_FLOAT64 : TN_INT64));
    return elements;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool has_entry(const tn_bundle *bundle, const char *name) {
    return tn_bundle_require(bundle, name) != TN_ERROR_ARGUMENT;
}

Label tensor_names(const tn_bundle *bundle) {
    enum { MOST_NAMES = 6 };
    Label names = {""};
    for (int i = 0; i < tn_bundle_count(bundle) && i < MOST_NAMES; i++)
        label_append(&names, "%s%.50s", i ? ", " : "", tn_bundle_name(bundle, i));
    if (tn_bundle_count(bundle) > MOST_NAMES) label_append(&names, ", ...");
    return names;
}

/* Paths and tensors' names may both have colons, so the path is the longest that exists. Returns
 * the name, or NULL. */
static const char *cut_off_name(char *reference) {
    char *cut = NULL;
    for (char *colon; !file_exists(reference) && (colon = strrchr(reference, ':')); cut = colon) {
        if (cut) *cut = ':';
        *colon = '\0';
    }
    return cut ? cut + 1 : NULL;
}

tn_bundle *open_tensors(const char *reference) {
    tn_bundle *whole, *chosen;
    char *path = strdup(reference);
    if (!path) die("out of memory");
    const char *name = cut_off_name(path);
    check(tn_bundle_load(&whole, file_exists(path) ? path : reference));
    if (!name) {
        if (tn_bundle_count(whole) == 1) check(tn_bundle_require(whole, tn_bundle_name(whole, 0)));
        free(path);
        return whole;
    }
    if (!has_entry(whole, name)) die("%s; it holds %s", tn_last_error(), tensor_names(whole).chars);
    check(tn_bundle_require(whole, name));
    check(tn_bundle_create(&chosen));
    check(tn_bundle_set_tensor(chosen, name, tn_bundle_tensor(whole, name)));
    tn_bundle_release(whole);
    free(path);
    return chosen;
}

void save_text(const char *path, void (*print)(FILE *file, const void *what), const void *what) {
    char *text;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    if (!file) die("out of memory");
    print(file, what);
    if (ferror(file) || fclose(file) != 0) die("out of memory");
    fflush(stdout); /* which `path` may name */
    check(tn_save_bytes(text, length, path));
    free(text);
}

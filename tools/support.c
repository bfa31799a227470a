#include "tools/support.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void die(const char *format, ...) {
    fflush(stdout);
    fputs("tenon: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _Exit(EXIT_TROUBLE);
}

void check(tn_status status) {
    if (status != TN_OK) die("%s", tn_last_error());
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

tn_bundle *open_tensors(const char *reference) {
    tn_bundle *whole, *chosen;
    const char *colon = strrchr(reference, ':');
    if (!colon || access(reference, F_OK) == 0) {
        check(tn_bundle_load(&whole, reference));
        return whole;
    }
    char *path = allocate(colon - reference + 1, 1);
    memcpy(path, reference, (size_t)(colon - reference));
    check(tn_bundle_load(&whole, path));
    const tn_tensor *tensor = tn_bundle_tensor(whole, colon + 1);
    if (!tensor) die("%s has no tensor named '%s'", path, colon + 1);
    check(tn_bundle_create(&chosen));
    check(tn_bundle_set_tensor(chosen, colon + 1, tensor));
    tn_bundle_release(whole);
    free(path);
    return chosen;
}

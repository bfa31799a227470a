#include "tests/fuzz/support.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

void expect(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "expected %s; the last error was: %s\n", what, tn_last_error());
    abort();
}

char *as_text(const uint8_t *data, size_t size) {
    static char *text;
    free(text);
    text = strndup((const char *)data, size);
    expect(text, "memory for the input");
    return text;
}

const char *file_holding(const void *data, size_t size) {
    static char path[32];
    static int file;
    if (!path[0]) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    expect(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) == (ssize_t)size,
           "a file in memory");
    return path;
}

/* The C library judges what is UTF-8 and what is a control character. */
void check_message(tn_status status) {
    static bool has_locale;
    if (status == TN_OK) return;
    if (!has_locale) has_locale = setlocale(LC_CTYPE, "C.UTF-8");
    expect(has_locale, "the locale C.UTF-8");
    wchar_t message[2048];
    const size_t length = mbstowcs(message, tn_last_error(), sizeof message / sizeof *message);
    expect(length > 0 && length != (size_t)-1, "a message in UTF-8");
    for (size_t i = 0; i < length; i++)
        expect(!iswcntrl((wint_t)message[i]), "no control character in a message");
}

void load_and_read(const char *path) {
    tn_bundle *bundle = NULL;
    check_message(tn_bundle_load(&bundle, path));
    for (int i = 0; i < tn_bundle_count(bundle); i++) {
        tn_tensor *wide = NULL;
        const tn_tensor *tensor = tn_bundle_tensor(bundle, tn_bundle_name(bundle, i));
        const tn_status status = tn_bundle_require(bundle, tn_bundle_name(bundle, i));
        check_message(status);
        if (status == TN_ERROR_DTYPE) continue;
        expect(tn_to(NULL, &wide, tensor, TN_FLOAT64) == TN_OK, "a tensor that can be read");
        tn_tensor_release(wide);
    }
    tn_bundle_release(bundle);
}

#include "runtime/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_CAPACITY = 1024 };

static _Thread_local char message[MESSAGE_CAPACITY];

const char *tn_last_error(void) {
    return message;
}

/* Returns the length of the UTF-8 character here, or 0 if it is ill-formed or a control
 * character. */
static int printable_length(const unsigned char *bytes) {
    static const unsigned least_of_length[] = {0, ' ', 0xa0, 0x800, 0x10000};
    const int leading_ones = __builtin_clz(~((unsigned)bytes[0] << 24)),
              length = leading_ones ? leading_ones : 1;
    if (leading_ones == 1 || length > 4) return 0;
    unsigned code = bytes[0] & 0x7fU >> leading_ones;
    for (int i = 1; i < length; i++) {
        if (bytes[i] >> 6 != 2) return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff,
               moves_text =
                   (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < least_of_length[length] || code == 0x7f || code > 0x10ffff || is_surrogate ||
                   moves_text
               ? 0
               : length;
}

void set_error(const char *format, ...) {
    char text[MESSAGE_CAPACITY]; /* the arguments may quote the current message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* A message may quote bytes from a file, and may be truncated in the middle of a character. */
    for (char *at = text; *at;) {
        const int length = printable_length((unsigned char *)at);
        if (length == 0) *at++ = '?';
        at += length;
    }
    memcpy(message, text, strlen(text) + 1);
}

tn_status tn_fail(tn_status status, const char *text) {
    set_error("%s", text ? text : "");
    return status;
}

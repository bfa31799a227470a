#include "runtime/base.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_CAPACITY = 1024 };

static _Thread_local char message[MESSAGE_CAPACITY];

const char *tn_last_error(void) {
    return message;
}

void set_error(const char *format, ...) {
    char text[MESSAGE_CAPACITY]; /* the arguments may quote the current message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Messages quote names from files, which must not be able to steer a terminal. */
    size_t length = 0;
    for (; text[length]; length++) {
        const unsigned char byte = (unsigned char)text[length];
        message[length] = (char)(byte < ' ' || byte == 0x7f ? '?' : byte);
    }
    message[length] = '\0';
}

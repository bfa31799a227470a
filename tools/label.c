#include "tools/label.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void label_append(Label *label, const char *format, ...) {
    const size_t used = strlen(label->chars);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label->chars + used, sizeof label->chars - used, format, arguments);
    va_end(arguments);
}

Label list_label(tn_ints list) {
    Label label = {"["};
    for (int i = 0; i < list.count; i++)
        label_append(&label, "%s%" PRId64, i ? ", " : "", list.values[i]);
    label_append(&label, "]");
    return label;
}

Label tensor_label(const tn_tensor *tensor) {
    Label label = {""};
    label_append(&label, "%s%s", tn_dtype_name(tn_tensor_dtype(tensor)),
                 list_label(tn_tensor_shape(tensor)).chars);
    return label;
}

void mask_controls(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) at[0] = at[1] = '?'; /* C1, in UTF-8 */
        if (*at < ' ' || *at == 0x7f) *at = '?';
    }
}

Label printable(const char *name) {
    Label label = {""};
    label_append(&label, "%s", name);
    mask_controls(label.chars);
    return label;
}

bool is_floating(tn_dtype dtype) {
    return tn_dtype_describe(dtype)->kind == TN_KIND_FLOAT;
}

void write_escaped(FILE *file, const char *text) {
    for (; *text; text++)
        if (*text == '<' || *text == '>' || *text == '&' || *text == '"' || *text == '\'')
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text, file);
}

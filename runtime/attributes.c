#include "runtime/attributes.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void write_text(TextWriter *writer, const char *format, ...) {
    const size_t room = writer->length < writer->capacity ? writer->capacity - writer->length : 0;
    va_list arguments;
    va_start(arguments, format);
    writer->length +=
        (size_t)vsnprintf(room ? writer->chars + writer->length : NULL, room, format, arguments);
    va_end(arguments);
}

Text take_word(const char **text, const char *separators) {
    const size_t length = strcspn(*text, separators);
    Text word = {""};
    text_append(&word, "%.*s", (int)min_i64((int64_t)length, sizeof word.chars), *text);
    *text += length;
    return word;
}

int64_t load_member(const void *object, IntegerMember member) {
    const char *at = (const char *)object + member.offset;
    int narrow;
    int64_t wide;
    if (member.size == sizeof(bool)) return *(const bool *)at;
    if (member.size == sizeof narrow) return memcpy(&narrow, at, sizeof narrow), narrow;
    return memcpy(&wide, at, sizeof wide), wide;
}

void store_member(void *object, IntegerMember member, int64_t value) {
    char *at = (char *)object + member.offset;
    if (member.size == sizeof(bool))
        *(bool *)at = value;
    else if (member.size == sizeof(int))
        memcpy(at, &(int){(int)value}, sizeof(int));
    else
        memcpy(at, &value, sizeof value);
}

void print_attributes(TextWriter *writer, const TextAttribute *table, const void *object) {
    for (const TextAttribute *attribute = table; attribute->name; attribute++) {
        const int64_t value = load_member(object, attribute->member);
        if (value == attribute->least) continue;
        write_text(writer, "/%s:", attribute->name);
        if (attribute->choices)
            write_text(writer, "%s", choice_at(attribute->choices, (int)value).chars);
        else
            write_text(writer, "%" PRId64, value);
    }
}

const TextAttribute *find_attribute(const TextAttribute *table, const char *name) {
    for (const TextAttribute *attribute = table; attribute->name; attribute++)
        if (strcmp(attribute->name, name) == 0) return attribute;
    return NULL;
}

tn_status parse_attribute(void *object, const TextAttribute *attribute, const char *value) {
    int64_t number;
    if (attribute->choices) {
        int position;
        TRY(blame(parse_choice(&position, attribute->choices, value), attribute->name));
        number = position;
    } else {
        TRY(blame(parse_int(&number, value), attribute->name));
        if (number < attribute->least || number > attribute->most)
            return FAIL(TN_ERROR_ARGUMENT, "%s: expected %" PRId64 " to %" PRId64 ", not %s",
                        attribute->name, attribute->least, attribute->most, value);
    }
    store_member(object, attribute->member, number);
    return TN_OK;
}

bool next_attribute(const char **text, Text *name, Text *value) {
    if (**text != '/') return false;
    ++*text;
    *name = take_word(text, ":/+ ");
    if (**text == ':') ++*text;
    *value = take_word(text, "/+ ");
    return true;
}

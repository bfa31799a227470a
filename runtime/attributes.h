/* The numbers in a struct as text, "/slots:256/vector_width:4", driven by a table. */
#pragma once

#include "runtime/text.h"

#include <stddef.h>

/* Appends to a caller's buffer. `length` goes on counting after the buffer is full. */
typedef struct TextWriter {
    char *chars;
    size_t capacity, length;
} TextWriter;

void write_text(TextWriter *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns the text up to the next of the `separators`, and leaves `*text` at that separator. */
Text take_word(const char **text, const char *separators);

/* A bool, an enum, an int or an int64_t within a struct. */
typedef struct IntegerMember {
    size_t offset, size;
} IntegerMember;

#define INTEGER_MEMBER(Struct, member)                                                             \
    { offsetof(Struct, member), sizeof(((Struct *)0)->member) }

int64_t load_member(const void *object, IntegerMember member);
void store_member(void *object, IntegerMember member, int64_t value);

/* A table of these ends with a NULL name. */
typedef struct TextAttribute {
    const char *name;
    IntegerMember member;
    int64_t least, most; /* the least is the default, which the text leaves out */
    const char *choices; /* words between bars that stand for 0, 1 and so on; or NULL */
} TextAttribute;

void print_attributes(TextWriter *writer, const TextAttribute *table, const void *object);
/* NULL if the table has no such name. */
const TextAttribute *find_attribute(const TextAttribute *table, const char *name);
tn_status parse_attribute(void *object, const TextAttribute *attribute, const char *value);

/* Splits the "/name:value" at `*text`, and moves past it. False if no slash comes next. */
bool next_attribute(const char **text, Text *name, Text *value);

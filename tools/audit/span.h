/* Views of borrowed text. They have no NUL terminator, and may hold any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct Span {
    const char *chars;
    size_t length;
} Span;

Span span_of(const char *text);
/* Returns the span without its first `count` bytes. */
Span span_after(Span span, size_t count);
Span span_trimmed(Span span);

bool span_equals(Span a, Span b);
bool span_is(Span span, const char *text);
bool span_starts(Span span, const char *text);
bool span_ends(Span span, const char *text);
bool span_has(Span span, const char *text);
/* `words` is a space-separated list. */
bool span_is_among(Span span, const char *words);
bool span_starts_among(Span span, const char *words);

/* These consume the front of `rest`. span_take_until takes everything before one of `stops`, and
 * drops that character. span_take_word takes the next name, number or register. */
Span span_take_until(Span *rest, const char *stops);
Span span_take_word(Span *rest);

/* Parses a decimal number of up to nine digits, or returns -1. */
int span_number(Span span);

/* Writes only printable ASCII, so that a file cannot send control codes to a terminal. Long text is
 * truncated. */
void span_print(Span span, FILE *stream);

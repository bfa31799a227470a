/* Stretches of borrowed text. They have no terminator, and may hold any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

typedef struct Span {
    const char *chars;
    size_t length;
} Span;

Span span_of(const char *text);
/* Without the first `count` bytes. */
Span span_after(Span span, size_t count);
Span span_trimmed(Span span);

bool span_equals(Span a, Span b);
bool span_is(Span span, const char *text);
bool span_starts(Span span, const char *text);
bool span_ends(Span span, const char *text);
bool span_has(Span span, const char *text);
/* `words` has spaces between them. */
bool span_is_among(Span span, const char *words);
bool span_starts_among(Span span, const char *words);

/* These take from the front of `rest`: all up to one of `stops`, which is dropped; or the next run
 * of what names, numbers and registers are made of. */
Span span_take_until(Span *rest, const char *stops);
Span span_take_word(Span *rest);

/* A decimal number of up to nine digits, or -1. */
int span_number(Span span);

/* Writes only printable ASCII, so that no file can steer a terminal, and cuts long text short. */
void span_print(Span span, FILE *stream);

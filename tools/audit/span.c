#include "tools/audit/span.h"

#include <ctype.h>
#include <string.h>

Span span_of(const char *text) {
    return (Span){text, strlen(text)};
}

Span span_after(Span span, size_t count) {
    if (count > span.length) count = span.length;
    return count ? (Span){span.chars + count, span.length - count} : span;
}

Span span_trimmed(Span span) {
    while (span.length && isspace((unsigned char)span.chars[0]))
        span = span_after(span, 1);
    while (span.length && isspace((unsigned char)span.chars[span.length - 1]))
        span.length--;
    return span;
}

bool span_equals(Span a, Span b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.chars, b.chars, a.length) == 0);
}

static bool begins_with(Span span, Span start) {
    return span.length >= start.length && span_equals((Span){span.chars, start.length}, start);
}

bool span_is(Span span, const char *text) {
    return span_equals(span, span_of(text));
}

bool span_starts(Span span, const char *text) {
    return begins_with(span, span_of(text));
}

bool span_ends(Span span, const char *text) {
    return span.length >= strlen(text) &&
           span_is(span_after(span, span.length - strlen(text)), text);
}

bool span_has(Span span, const char *text) {
    return span.length && memmem(span.chars, span.length, text, strlen(text));
}

static bool matches_any(Span span, const char *words, bool (*matches)(Span, Span)) {
    for (Span rest = span_of(words); rest.length;)
        if (matches(span, span_take_until(&rest, " "))) return true;
    return false;
}

bool span_is_among(Span span, const char *words) {
    return matches_any(span, words, span_equals);
}

bool span_starts_among(Span span, const char *words) {
    return matches_any(span, words, begins_with);
}

static bool is_one_of(char c, const char *set) {
    return c != '\0' && strchr(set, c);
}

Span span_take_until(Span *rest, const char *stops) {
    Span taken = {rest->chars, 0};
    while (taken.length < rest->length && !is_one_of(rest->chars[taken.length], stops))
        taken.length++;
    *rest = span_after(*rest, taken.length + 1);
    return taken;
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || is_one_of(c, "_$%.");
}

Span span_take_word(Span *rest) {
    while (rest->length && !is_in_word(rest->chars[0]))
        *rest = span_after(*rest, 1);
    Span word = {rest->chars, 0};
    while (word.length < rest->length && is_in_word(rest->chars[word.length]))
        word.length++;
    *rest = span_after(*rest, word.length);
    return word;
}

int span_number(Span span) {
    if (span.length == 0 || span.length > 9) return -1;
    int number = 0;
    for (size_t i = 0; i < span.length; i++) {
        if (!isdigit((unsigned char)span.chars[i])) return -1;
        number = 10 * number + (span.chars[i] - '0');
    }
    return number;
}

void span_print(Span span, FILE *stream) {
    enum { LONGEST = 400 };
    for (size_t i = 0; i < span.length && i < LONGEST; i++) {
        const char c = span.chars[i];
        fputc(c >= ' ' && c <= '~' ? c : c == '\t' ? ' ' : '?', stream);
    }
    if (span.length > LONGEST) fputs("...", stream);
}

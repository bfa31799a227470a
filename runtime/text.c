#include "runtime/text.h"

#include "runtime/float_mode.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/dtype.h>

void text_append(Text *text, const char *format, ...) {
    const size_t used = strlen(text->chars);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text->chars + used, sizeof text->chars - used, format, arguments);
    va_end(arguments);
}

Text ints_text(tn_ints ints) {
    Text text = {"["};
    for (int i = 0; i < ints.count; i++)
        text_append(&text, "%s%" PRId64, i ? ", " : "", ints.values[i]);
    text_append(&text, "]");
    return text;
}

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && strcmp(text, *words) != 0)
        words++;
    return *words != NULL;
}

bool is_none(const char *text) {
    return is_one_of(text, (const char *[]){"none", "None", "null", NULL});
}

tn_status parse_bool(bool *value, const char *text) {
    const bool yes =
        is_one_of(text, (const char *[]){"true", "True", "TRUE", "yes", "on", "1", NULL});
    if (!yes &&
        !is_one_of(text, (const char *[]){"false", "False", "FALSE", "no", "off", "0", NULL}))
        return FAIL(TN_ERROR_ARGUMENT, "expected true or false, not '%s'", text);
    *value = yes;
    return TN_OK;
}

tn_status parse_int(int64_t *value, const char *text) {
    char *end;
    errno = 0;
    const int64_t parsed = strtoll(text, &end, 10);
    if (end == text || *end || errno)
        return FAIL(TN_ERROR_ARGUMENT, "expected a 64-bit integer, not '%s'", text);
    *value = parsed;
    return TN_OK;
}

tn_status parse_float(double *value, const char *text) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) return OUT_OF_MEMORY();
    char *end;
    const unsigned callers_mode = float_mode_enter();
    locale_t callers_locale = uselocale(plain);
    const double parsed = strtod(text, &end);
    uselocale(callers_locale);
    float_mode_leave(callers_mode);
    freelocale(plain);
    if (end == text || *end) return FAIL(TN_ERROR_ARGUMENT, "expected a number, not '%s'", text);
    *value = parsed;
    return TN_OK;
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

/* Returns the text after the item and its spaces, or NULL if no item starts here. */
static const char *read_list_item(int64_t *value, const char *words, const char *text) {
    char word[24] = "";
    const size_t length = strcspn(text, " ,])");
    if (length >= sizeof word) return NULL;
    memcpy(word, text, length);
    bool flag;
    int position;
    if (parse_int(value, word) != TN_OK) {
        if (parse_bool(&flag, word) == TN_OK)
            *value = flag;
        else if (words && parse_choice(&position, words, is_none(word) ? "none" : word) == TN_OK)
            *value = FIRST_WORD + position;
        else
            return NULL;
    }
    return skip_spaces(text + length);
}

tn_status parse_ints(int64_t *values, int *count, int capacity, const char *words,
                     const char *text) {
    const char *at = skip_spaces(text);
    const char *closer = *at == '[' ? "]" : *at == '(' ? ")" : "";
    if (*closer) at = skip_spaces(at + 1);
    int found = 0;
    while (at && *at && *at != *closer) {
        if (found == capacity)
            return FAIL(TN_ERROR_ARGUMENT, "'%s' lists more than %d integers", text, capacity);
        at = read_list_item(&values[found++], words, at);
        if (!at || *at != ',') break;
        at = skip_spaces(at + 1);
    }
    if (!at || strcmp(at, closer) != 0)
        return FAIL(TN_ERROR_ARGUMENT, "expected a list of integers%s%s, not '%s'",
                    words ? " or " : "", words ? words : "", text);
    *count = found;
    return TN_OK;
}

Text choice_at(const char *choices, int position) {
    for (; position > 0 && *choices; position--) {
        choices += strcspn(choices, "|");
        choices += *choices == '|';
    }
    Text choice = {""};
    text_append(&choice, "%.*s", (int)strcspn(choices, "|"), choices);
    return choice;
}

tn_status parse_choice(int *position, const char *choices, const char *text) {
    for (*position = 0; choice_at(choices, *position).chars[0]; ++*position)
        if (strcmp(choice_at(choices, *position).chars, text) == 0) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT, "expected one of %s, not '%s'", choices, text);
}

enum { LONGEST_NAME = 47 };

char lower_case(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

const char *unqualified(const char *name) {
    for (const char *at = name; *at; at++)
        if ((*at == '.' || *at == ':') && at[1]) name = at + 1;
    return name;
}

/* Levenshtein's distance, one row at a time. */
static int edit_distance(const char *typed, const char *name) {
    const int length = (int)strnlen(name, LONGEST_NAME);
    int row[LONGEST_NAME + 1] = {0};
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; typed[i] && i < LONGEST_NAME; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            const int substitution = diagonal + (lower_case(typed[i]) != name[j - 1]);
            diagonal = row[j];
            row[j] = (int)min_i64(substitution, min_i64(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

void suggestion_offer(Suggestion *suggestion, const char *candidate) {
    const int distance = (int)min_i64(edit_distance(suggestion->typed, candidate),
                                      edit_distance(unqualified(suggestion->typed), candidate));
    if (suggestion->best && distance >= suggestion->distance) return;
    suggestion->best = candidate;
    suggestion->distance = distance;
}

bool suggestion_is_near(const Suggestion *suggestion) {
    return suggestion->best && suggestion->distance <= 2 + (int)strlen(suggestion->best) / 8;
}

tn_status fail_unknown(const char *what, const Suggestion *suggestion) {
    Text hint = {""};
    if (suggestion_is_near(suggestion))
        text_append(&hint, "; did you mean '%s'?", suggestion->best);
    return FAIL(TN_ERROR_ARGUMENT, "unknown %s '%.100s'%s", what, suggestion->typed, hint.chars);
}

tn_status parse_any_spelling(int *position, const char *choices, const char *text) {
    tn_dtype dtype;
    bool truth;
    if (parse_choice(position, choices, text) == TN_OK) return TN_OK;
    if (tn_dtype_parse(&dtype, text) == TN_OK) text = tn_dtype_name(dtype);
    if (strcmp(choices, "false|true") == 0 && parse_bool(&truth, text) == TN_OK)
        text = truth ? "true" : "false";
    return parse_choice(position, choices, text);
}

Text choice_or_number(const char *choices, int value) {
    if (choices) return choice_at(choices, value);
    Text text = {""};
    text_append(&text, "%d", value);
    return text;
}

tn_status text_deliver(char *value, size_t capacity, const Text *text, const char *name) {
    TRY(REQUIRE(value));
    const size_t needed = strlen(text->chars) + 1;
    if (needed > capacity)
        return FAIL(TN_ERROR_ARGUMENT, "the value of %s needs %zu bytes, not %zu", name, needed,
                    capacity);
    memcpy(value, text->chars, needed);
    return TN_OK;
}

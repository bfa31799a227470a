/* Reading and writing values as text, the same in every locale. */
#pragma once

#include "runtime/base.h"

/* A short string by value, for use within one expression: FAIL(..., "%s", ints_text(shape).chars)
 */
typedef struct Text {
    char chars[320];
} Text;

/* Appends as much as fits. */
void text_append(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
Text ints_text(tn_ints ints);

/* Changes ASCII letters only, whatever the locale. */
char lower_case(char c);
/* Strips a module's name: "torch.sum" and "aten::sum" both give "sum". */
const char *unqualified(const char *name);

bool is_none(const char *text);
tn_status parse_bool(bool *value, const char *text);
tn_status parse_int(int64_t *value, const char *text);
tn_status parse_float(double *value, const char *text);
/* Reads "2", "0,2", "[0, 2]" or "(3,)". The words true and false count as 1 and 0. An item may
 * also be one of `words`, which is NULL or like `choices` below: FIRST_WORD plus its position. */
#define FIRST_WORD INT64_MIN
tn_status parse_ints(int64_t *values, int *count, int capacity, const char *words,
                     const char *text);

/* `choices` lists words between bars. choice_at is empty past the last. */
Text choice_at(const char *choices, int position);
tn_status parse_choice(int *position, const char *choices, const char *text);

/* Parses a choice, and accepts any spelling of a dtype or a flag. */
tn_status parse_any_spelling(int *position, const char *choices, const char *text);
/* Returns the choice at that position, or the number as text if there are no choices. */
Text choice_or_number(const char *choices, int value);

/* Copies the value of `name` into a caller's buffer, if it fits. */
tn_status text_deliver(char *value, size_t capacity, const Text *text, const char *name);

/* Finds the known name nearest to a misspelt one. Offer it each candidate in turn. */
typedef struct Suggestion {
    const char *typed;
    const char *best;
    int distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);
bool suggestion_is_near(const Suggestion *suggestion);
/* Fails with "unknown `what` 'typed'", and the suggestion if it is near enough. */
tn_status fail_unknown(const char *what, const Suggestion *suggestion);

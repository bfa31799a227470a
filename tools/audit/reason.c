#include "tools/audit/reason.h"

#include <ctype.h>

enum { LONGEST_WORD = 60 };

/* Each of these functions has a float version, whose name ends in f. */
static const char double_functions[] =
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ldexp lgamma llrint llround log log10 "
    "log1p log2 lrint lround modf nearbyint pow remainder rint round rsqrt scalbn sin sincos sinh "
    "sqrt tan tanh tgamma trunc";

/* The first clue of each kind on a source line. */
typedef struct Clues {
    Span literal, constant, function;
    bool says_double;
} Clues;

static int width(Span word) {
    return word.length < LONGEST_WORD ? (int)word.length : LONGEST_WORD;
}

static bool is_number(Span word) {
    const Span digits = span_after(word, span_starts(word, "."));
    return digits.length && isdigit((unsigned char)digits.chars[0]);
}

static bool is_double_literal(Span word) {
    if (!is_number(word)) return false;
    const char last = word.chars[word.length - 1];
    if (last != '.' && !isdigit((unsigned char)last)) return false;
    if (span_starts_among(word, "0x 0X")) return span_has(word, "p") || span_has(word, "P");
    return span_has(word, ".") || span_has(word, "e") || span_has(word, "E");
}

/* Takes the next token: a word, or a number with its signed exponent. */
static Span take_token(Span *rest) {
    Span token = span_take_word(rest);
    if (is_number(token) && span_starts_among(*rest, "+ -") &&
        span_starts_among(span_after(token, token.length - 1), "e E p P"))
        token.length += 1 + span_take_word(rest).length;
    return token;
}

static void gather_from_code(Clues *clues, Span code) {
    for (Span previous = {0}; code.length;) {
        const Span token = take_token(&code);
        if (!clues->literal.length && is_double_literal(token) && !span_is(previous, "float"))
            clues->literal = token;
        if (!clues->constant.length && span_starts(token, "M_") && !span_ends(token, "f"))
            clues->constant = token;
        if (!clues->function.length && span_starts(code, "(") &&
            span_is_among(token, double_functions))
            clues->function = token;
        clues->says_double |= span_is(token, "double");
        previous = token;
    }
}

static Span before_comment(Span line) {
    for (Span rest = line; rest.length; rest = span_after(rest, 1))
        if (span_starts_among(rest, "// /*")) return (Span){line.chars, line.length - rest.length};
    return line;
}

static Clues gather_clues(Span line) {
    Clues clues = {0};
    for (line = before_comment(line); line.length; span_take_until(&line, "\""))
        gather_from_code(&clues, span_take_until(&line, "\""));
    return clues;
}

static void blame_function(Label *reason, Span name) {
    label_append(reason, "%.*s computes in double; %.*sf is for floats", width(name), name.chars,
                 width(name), name.chars);
}

static void blame_call(Label *reason, const Finding *finding) {
    const Span callee = finding->callee.length ? finding->callee : span_of("the function");
    if (finding->use == USE_VARIADIC)
        label_append(reason, "%.*s is variadic, and varargs promote a float to double",
                     width(callee), callee.chars);
    else if (span_is_among(callee, double_functions))
        blame_function(reason, callee);
    else
        label_append(reason, "%.*s takes a double, and is given a float", width(callee),
                     callee.chars);
}

static void blame_arithmetic(Label *reason, const Finding *finding, Span source) {
    const Clues clues = gather_clues(source);
    const Span literal = clues.literal, constant = clues.constant;
    if (literal.length)
        label_append(reason, "%.*s is a double literal; write %.*sf", width(literal), literal.chars,
                     width(literal), literal.chars);
    else if (constant.length)
        label_append(reason, "%.*s is a double literal; cast it to float", width(constant),
                     constant.chars);
    else if (clues.says_double)
        label_append(reason, "a float is cast or assigned to double");
    else if (clues.function.length)
        blame_function(reason, clues.function);
    else if (span_has(finding->instruction, " 0d"))
        label_append(reason, "a float meets a double constant, such as a literal with no f");
    else
        label_append(reason, "a float meets a double variable, macro or result");
}

/* CUDA's math functions call helpers, whose names would tell the user nothing. */
Label likely_reason(const Finding *finding, Span source) {
    Label reason = {""};
    if (finding->use == USE_ARITHMETIC || span_starts(finding->callee, "__internal"))
        blame_arithmetic(&reason, finding, source);
    else
        blame_call(&reason, finding);
    return reason;
}

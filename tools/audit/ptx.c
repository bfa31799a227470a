/* Follows widened floats through PTX's virtual registers. */
#include "tools/audit/listing.h"

#include <ctype.h>

typedef struct PtxScanner {
    Listing *listing;
    SpanTable widened; /* from a register to the conversion behind its value */
    bool in_parameter; /* a widened float was stored as the next call's argument */
    bool on_stack;     /* a widened float was stored among printf's arguments */
    bool saw_version;
} PtxScanner;

static Span after_block_comment(Span text) {
    text = span_after(text, 2);
    while (text.length && !span_starts(text, "*/"))
        text = span_after(text, 1);
    return span_after(text, 2);
}

/* Drops blanks, comments, braces and labels. */
static void skip_to_statement(Span *rest) {
    while (rest->length) {
        const unsigned char first = (unsigned char)rest->chars[0];
        if (span_starts(*rest, "//")) {
            span_take_until(rest, "\n");
        } else if (span_starts(*rest, "/*")) {
            *rest = after_block_comment(*rest);
        } else if (first == '.' || first == '@') {
            return;
        } else if (isalpha(first) || first == '$' || first == '_') {
            Span after = *rest;
            span_take_word(&after);
            if (!span_starts(after, ":") || span_starts(after, "::")) return;
            *rest = after;
        } else {
            *rest = span_after(*rest, 1);
        }
    }
}

/* A directive may end with its line. An instruction may span several. */
static Span take_statement(Span *rest) {
    skip_to_statement(rest);
    return span_take_until(rest, span_starts(*rest, ".") ? ";\n" : ";");
}

static void read_directive(PtxScanner *scan, Span directive) {
    Span word = span_take_word(&directive);
    scan->saw_version |= span_is(word, ".version");
    if (span_is(word, ".loc")) listing_move(scan->listing, directive);
    while (span_is_among(word, ".visible .weak .extern"))
        word = span_take_word(&directive);
    if (!span_is_among(word, ".entry .func")) return;
    table_clear(&scan->widened);
    scan->in_parameter = scan->on_stack = false;
    scan->listing->position = (Position){0};
}

static Span widened_among(const PtxScanner *scan, Span operands) {
    Span origin = {0};
    while (operands.length && !origin.length)
        origin = table_get(&scan->widened, span_take_word(&operands));
    return origin;
}

/* call (result), callee, (arguments) */
static void read_call(PtxScanner *scan, Span statement, Span operands) {
    if (span_starts(span_trimmed(operands), "(")) span_take_until(&operands, ")");
    const Span callee = span_take_word(&operands);
    if (scan->on_stack && span_is(callee, "vprintf"))
        listing_add(scan->listing, USE_VARIADIC, statement, span_of("printf"));
    else if (scan->in_parameter)
        listing_add(scan->listing, USE_ARGUMENT, statement, callee);
    scan->in_parameter = scan->on_stack = false;
}

static void note_widened_store(PtxScanner *scan, Span opcode, Span address) {
    if (span_has(opcode, ".param"))
        scan->in_parameter |= !span_has(address, "func_retval");
    else
        scan->on_stack |= !span_has(opcode, ".global") && !span_has(opcode, ".shared");
}

static bool computes_in_double(Span name, Span opcode) {
    static const char arithmetic[] =
        "add sub mul mad fma div rcp sqrt rsqrt min max set setp atom red mma wmma";
    return span_has(opcode, span_is_among(name, arithmetic) ? ".f64" : ".f64.f64");
}

static void read_instruction(PtxScanner *scan, Span statement) {
    Span operands = statement;
    if (span_starts(statement, "@")) span_take_word(&operands);
    operands = span_trimmed(operands);
    const Span opcode = span_take_until(&operands, " \t\r\n");
    Span suffixes = opcode;
    const Span name = span_take_until(&suffixes, ".");
    if (span_is(name, "call")) {
        read_call(scan, statement, operands);
        return;
    }
    const Span target = span_trimmed(span_take_until(&operands, ","));
    Span origin = widened_among(scan, operands);
    if (origin.length && span_is(name, "st")) note_widened_store(scan, opcode, target);
    if (origin.length && computes_in_double(name, opcode))
        listing_add(scan->listing, USE_ARITHMETIC, statement, (Span){0});

    const bool copies = span_is_among(name, "mov selp neg abs copysign");
    /* Where branches join, each one moves its value into the same register. Any branch may be
     * taken, so a move never clears a register's origin. */
    if (copies && !origin.length) return;
    if (!copies) origin = (Span){0};
    if (span_is(name, "cvt") && (span_ends(opcode, ".f64.f32") || span_ends(opcode, ".f64.f16") ||
                                 span_ends(opcode, ".f64.bf16")))
        origin = statement;
    table_set(&scan->widened, target, origin);
}

bool scan_ptx(Listing *listing) {
    PtxScanner scan = {.listing = listing};
    for (Span rest = listing->text; rest.length;) {
        const Span statement = take_statement(&rest);
        if (span_starts(statement, "."))
            read_directive(&scan, statement);
        else
            read_instruction(&scan, statement);
    }
    table_clear(&scan.widened);
    return scan.saw_version;
}

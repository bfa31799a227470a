/* Follows widened floats through the registers and stack slots of x86-64 assembly, in AT&T syntax.
 * The scan reads from top to bottom and follows no branches, which suits unoptimised code. */
#include "tools/audit/listing.h"

enum { MOST_OPERANDS = 5 };

typedef struct Instruction {
    Span text;
    Span name; /* without AVX's leading v */
    bool is_avx;
    Span operands[MOST_OPERANDS]; /* the target is the last */
    int count;
} Instruction;

/* The tables map a register or stack slot to the conversion that produced its value. */
typedef struct X86Scanner {
    Listing *listing;
    SpanTable registers, stack;
    SpanTable unread;   /* the vector registers that may be meant for the next call */
    bool counts_floats; /* %al holds a constant, as it does before a variadic call */
} X86Scanner;

/* Takes the next operand. Commas inside an address's parentheses do not end it. */
static Span take_operand(Span *rest) {
    size_t length = 0;
    for (bool nested = false; length < rest->length; length++) {
        const char c = rest->chars[length];
        if (c == ',' && !nested) break;
        if (c == '(' || c == ')') nested = c == '(';
    }
    const Span operand = span_trimmed((Span){rest->chars, length});
    *rest = span_after(*rest, length + 1);
    return operand;
}

static Instruction parse_instruction(Span line) {
    Instruction instruction = {.text = line, .is_avx = span_starts(line, "v")};
    instruction.name = span_after(span_take_until(&line, " \t"), instruction.is_avx);
    while (line.length && instruction.count < MOST_OPERANDS)
        instruction.operands[instruction.count++] = take_operand(&line);
    return instruction;
}

static bool is_on_stack(Span operand) {
    return span_has(operand, "(%rsp") || span_has(operand, "(%rbp");
}

/* Returns one name for all widths of a register: "mm3" for %xmm3 and %ymm3, "ax" for %eax and %rax.
 * The name is empty if the operand is not a register. */
static Span register_name(Span operand) {
    return span_starts_among(operand, "%x %y %z %r %e") ? span_after(span_take_word(&operand), 2)
                                                        : (Span){0};
}

static Span origin_of(const X86Scanner *scan, Span operand) {
    return is_on_stack(operand) ? table_get(&scan->stack, operand)
                                : table_get(&scan->registers, register_name(operand));
}

static void set_origin(X86Scanner *scan, Span operand, Span origin) {
    const Span name = register_name(operand);
    if (is_on_stack(operand)) table_set(&scan->stack, operand, origin);
    table_set(&scan->registers, name, origin);
    table_set(&scan->unread, name, origin);
}

static bool computes_in_double(Span name) {
    return (span_ends(name, "sd") || span_ends(name, "pd")) &&
           span_starts_among(name, "add sub mul div sqrt min max cmp comi ucomi fm fnm round "
                                   "rndscale hadd hsub");
}

static bool only_copies(Span name) {
    return span_starts_among(name, "mov andp andnp orp xorp unpck shufp blend perm broadcast "
                                   "extract insert");
}

static bool only_compares(Span name) {
    return span_starts_among(name, "comi ucomi test") || span_is_among(name, "cmpq cmpl");
}

static bool reads_target(const Instruction *instruction) {
    const Span name = instruction->name;
    if (only_compares(name) || span_starts_among(name, "fm fnm")) return true;
    return !instruction->is_avx && !span_starts_among(name, "mov cvt sqrt round");
}

static Span read_operands(X86Scanner *scan, const Instruction *instruction) {
    Span origin = {0};
    for (int i = 0; i < instruction->count - !reads_target(instruction); i++) {
        if (!origin.length) origin = origin_of(scan, instruction->operands[i]);
        table_set(&scan->unread, register_name(instruction->operands[i]), (Span){0});
    }
    return origin;
}

static void read_call(X86Scanner *scan, const Instruction *call) {
    Span target = call->operands[0];
    const Span callee = span_starts(target, "*") ? (Span){0} : span_take_word(&target);
    for (Span names = span_of("mm0 mm1 mm2 mm3 mm4 mm5 mm6 mm7"); names.length;)
        if (table_get(&scan->unread, span_take_word(&names)).length)
            listing_add(scan->listing, scan->counts_floats ? USE_VARIADIC : USE_ARGUMENT,
                        call->text, callee);
    table_clear(&scan->registers);
    table_clear(&scan->unread);
    scan->counts_floats = false;
}

static void read_instruction(X86Scanner *scan, const Instruction *instruction) {
    if (instruction->count == 0) return;
    const Span name = instruction->name, first = instruction->operands[0],
               target = instruction->operands[instruction->count - 1];
    if (span_starts(name, "call") || (span_starts(name, "jmp") && !span_starts(target, ".L"))) {
        read_call(scan, instruction);
        return;
    }
    Span origin = read_operands(scan, instruction);
    if (origin.length && computes_in_double(name))
        listing_add(scan->listing, USE_ARITHMETIC, instruction->text, (Span){0});
    if (only_compares(name)) return;

    const bool zeroes = span_starts(name, "xor") && span_equals(first, instruction->operands[1]);
    if (!only_copies(name) || zeroes) origin = (Span){0};
    if (span_is_among(name, "cvtss2sd cvtps2pd")) origin = instruction->text;
    set_origin(scan, target, origin);
    if (span_is_among(target, "%al %eax %rax"))
        scan->counts_floats = span_starts(name, "mov") && span_starts(first, "$");
}

static void forget_function(X86Scanner *scan) {
    table_clear(&scan->registers);
    table_clear(&scan->stack);
    table_clear(&scan->unread);
    scan->counts_floats = false;
}

void scan_x86(Listing *listing) {
    X86Scanner scan = {.listing = listing};
    for (Span rest = listing->text; rest.length;) {
        Span line = span_take_until(&rest, "\n");
        line = span_trimmed(span_take_until(&line, "#"));
        const Instruction instruction = parse_instruction(line);
        if (span_is(instruction.name, ".loc"))
            listing_move(listing, span_after(line, instruction.name.length));
        else if (span_is(instruction.name, ".type"))
            forget_function(&scan);
        else if (!span_starts(line, "."))
            read_instruction(&scan, &instruction);
    }
    forget_function(&scan);
}

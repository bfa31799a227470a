/* Follows widened floats through the registers and stack slots of aarch64 assembly. As in x86.c,
 * the scan reads from top to bottom and follows no branches. */
#include "tools/audit/listing.h"

enum { MOST_OPERANDS = 5 };

typedef struct Instruction {
    Span text, name;
    Span operands[MOST_OPERANDS]; /* the target is the first, except in a store */
    int count;
} Instruction;

/* The tables map a register or stack slot to the conversion that produced its value. */
typedef struct ArmScanner {
    Listing *listing;
    SpanTable registers, stack;
    SpanTable unread; /* the registers that may be meant for the next call */
} ArmScanner;

/* An address in brackets is one operand, whatever commas it has. */
static Instruction parse_instruction(Span line) {
    Instruction instruction = {.text = line};
    instruction.name = span_take_until(&line, " \t");
    while ((line = span_trimmed(line)).length && instruction.count < MOST_OPERANDS)
        instruction.operands[instruction.count++] =
            span_take_until(&line, span_starts(line, "[") ? "]" : ",");
    return instruction;
}

/* Returns one name for all widths of a vector register: "3" for s3, d3 and v3.2d. A general
 * register is known by its 64-bit name, and any other operand has an empty name. */
static Span register_name(Span operand) {
    const Span word = span_take_until(&operand, "."), number = span_after(word, 1);
    if (span_number(number) < 0) return (Span){0};
    return span_starts_among(word, "b h s d q v") ? number
           : span_starts(word, "x")               ? word
                                                  : (Span){0};
}

static bool holds_doubles(Span operand) {
    return register_name(operand).length &&
           (span_starts(operand, "d") || span_has(operand, ".2d") || span_has(operand, ".d["));
}

static bool widens_float(const Instruction *instruction) {
    const Span source = instruction->operands[1];
    return span_is_among(instruction->name, "fcvt fcvtl fcvtl2") &&
           holds_doubles(instruction->operands[0]) && !span_starts(source, "h");
}

static bool computes_in_double(const Instruction *instruction) {
    return holds_doubles(instruction->operands[0]) &&
           span_starts_among(instruction->name,
                             "fadd fsub fabd fmul fnmul fdiv fsqrt fmin fmax fcm "
                             "fccmp fmadd fmsub fnmadd fnmsub fmla fmls frint");
}

static bool only_copies(Span name) {
    return span_is_among(name, "mov fmov fabs fneg fcsel dup ins orr bif bit bsl zip1 zip2 ext");
}

static Span read_register(ArmScanner *scan, Span operand) {
    table_set(&scan->unread, register_name(operand), (Span){0});
    return table_get(&scan->registers, register_name(operand));
}

static void write_register(ArmScanner *scan, Span operand, Span origin) {
    table_set(&scan->registers, register_name(operand), origin);
    table_set(&scan->unread, register_name(operand), origin);
}

/* A pair's second slot has no name in the text, so only its first register is followed. */
static void read_load_or_store(ArmScanner *scan, const Instruction *instruction) {
    const int registers = span_is_among(instruction->name, "ldp stp") ? 2 : 1;
    const Span address = instruction->operands[registers],
               slot = span_starts_among(address, "[sp [x29") ? address : (Span){0};
    for (int i = 0; i < registers; i++) {
        const Span operand = instruction->operands[i], own_slot = i == 0 ? slot : (Span){0};
        if (span_starts(instruction->name, "ld"))
            write_register(scan, operand, table_get(&scan->stack, own_slot));
        else
            table_set(&scan->stack, own_slot, read_register(scan, operand));
    }
}

/* Nothing in the assembly marks a variadic call, so the C library's are known by their names. */
static void read_call(ArmScanner *scan, const Instruction *call) {
    const Span callee = span_is_among(call->name, "bl b") ? call->operands[0] : (Span){0};
    for (Span names = span_of("0 1 2 3 4 5 6 7"); names.length;)
        if (table_get(&scan->unread, span_take_word(&names)).length)
            listing_add(scan->listing, span_has(callee, "printf") ? USE_VARIADIC : USE_ARGUMENT,
                        call->text, callee);
    table_clear(&scan->registers);
    table_clear(&scan->unread);
}

static void read_arithmetic(ArmScanner *scan, const Instruction *instruction) {
    const Span name = instruction->name;
    const bool only_compares = span_starts_among(name, "fcmp fccmp cmp");
    Span origin = {0};
    for (int i = !only_compares && !span_is_among(name, "fmla fmls"); i < instruction->count; i++) {
        const Span found = read_register(scan, instruction->operands[i]);
        if (!origin.length) origin = found;
    }
    if (origin.length && computes_in_double(instruction))
        listing_add(scan->listing, USE_ARITHMETIC, instruction->text, (Span){0});
    if (only_compares) return;
    write_register(scan, instruction->operands[0],
                   widens_float(instruction) ? instruction->text
                   : only_copies(name)       ? origin
                                             : (Span){0});
}

static void forget_function(ArmScanner *scan) {
    table_clear(&scan->registers);
    table_clear(&scan->stack);
    table_clear(&scan->unread);
}

void scan_aarch64(Listing *listing) {
    ArmScanner scan = {.listing = listing};
    for (Span rest = listing->text; rest.length;) {
        Span line = span_take_until(&rest, "\n");
        line = span_trimmed(span_take_until(&line, "/"));
        const Instruction instruction = parse_instruction(line);
        const Span name = instruction.name;
        if (span_is(name, ".loc"))
            listing_move(listing, span_after(line, name.length));
        else if (span_is(name, ".type"))
            forget_function(&scan);
        else if (span_is_among(name, "bl blr") ||
                 (span_is(name, "b") && !span_starts(instruction.operands[0], ".L")))
            read_call(&scan, &instruction);
        else if (span_is_among(name, "ldr ldur ldp str stur stp"))
            read_load_or_store(&scan, &instruction);
        else if (!span_starts(line, ".") && instruction.count > 0)
            read_arithmetic(&scan, &instruction);
    }
    forget_function(&scan);
}

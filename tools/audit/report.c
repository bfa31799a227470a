#include "tools/audit/report.h"

#include "tools/audit/reason.h"
#include "tools/compiler.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A comment with this text suppresses the findings on its line. */
static const char deliberate[] = "audit: deliberate";

/* A source file, read once from top to bottom. */
typedef struct Source {
    Span name;
    Contents contents;
    Span rest, line;
    int number;
} Source;

/* Decodes a file name. A listing writes it as a C string, with octal escapes for non-ASCII
 * bytes. */
static char *unescaped(Span name) {
    char *path = allocate((int64_t)name.length + 1, 1), *end = path;
    memcpy(path, name.chars, name.length);
    for (const char *at = path; *at; end++) {
        const bool is_octal = *at == '\\' && strspn(at + 1, "01234567") >= 3;
        if (*at == '\\' && at[1]) at++;
        *end = (char)(is_octal ? (at[0] - '0') * 64 + (at[1] - '0') * 8 + (at[2] - '0') : *at);
        at += is_octal ? 3 : 1;
    }
    *end = '\0';
    return path;
}

static void open_source(Source *source, Span name) {
    char *path = unescaped(name);
    const char *problem;
    free(source->contents.chars);
    *source = (Source){name, .contents = read_contents(path, &problem)};
    source->rest = (Span){source->contents.chars, source->contents.length};
    free(path);
}

/* Returns an empty span if the file or the line does not exist. */
static Span line_at(Source *source, Position position) {
    if (!span_equals(source->name, position.file)) open_source(source, position.file);
    for (; source->number < position.line && source->rest.length; source->number++)
        source->line = span_trimmed(span_take_until(&source->rest, "\n"));
    return source->number == position.line ? source->line : (Span){0};
}

/* The findings are still in the listing's order. */
static void place_the_unplaced(Listing *listing, const char *name) {
    Position position = {span_of(name), 1};
    const char *at = listing->text.chars;
    for (size_t i = 0; i < listing->count; i++) {
        Finding *finding = &listing->findings[i];
        for (; at < finding->instruction.chars; at++)
            position.line += *at == '\n';
        if (finding->position.file.length == 0) finding->position = position;
    }
}

static int compare_spans(Span a, Span b) {
    const size_t common = a.length < b.length ? a.length : b.length;
    const int order = common ? memcmp(a.chars, b.chars, common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int compare_positions(Position a, Position b) {
    const int order = compare_spans(a.file, b.file);
    return order ? order : a.line - b.line;
}

static int compare_findings(const void *first, const void *second) {
    const Finding *a = first, *b = second;
    int order = compare_positions(a->position, b->position);
    if (order == 0) order = (int)a->use - (int)b->use;
    if (order == 0) order = compare_spans(a->callee, b->callee);
    if (order == 0) order = a->instruction.chars < b->instruction.chars ? -1 : 1;
    return order;
}

/* A name that matches no file is untrusted text from the listing, so it is printed as ASCII. */
static void print_path(Span name) {
    char *path = unescaped(name);
    if (access(path, F_OK) == 0)
        fputs(printable(path).chars, stdout);
    else
        span_print(name, stdout);
    free(path);
}

static void print_reason(Position position, const Label *reason) {
    print_path(position.file);
    printf(":%d: ", position.line);
    span_print(span_of(reason->chars), stdout);
    putchar('\n');
}

/* Prints the reasons for one source line, and then the line. All of `findings` are on it.
 * Arithmetic is reported only if it is the first of them. */
static void print_line(const Finding *findings, size_t count, Span line) {
    Label previous = {""};
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && findings[i].use == USE_ARITHMETIC) continue;
        const Label reason = likely_reason(&findings[i], line);
        if (strcmp(reason.chars, previous.chars) != 0) print_reason(findings->position, &reason);
        previous = reason;
    }
    fputs("    ", stdout);
    span_print(line.length ? line : findings->instruction, stdout);
    putchar('\n');
}

int report_findings(Listing *listing, const char *name) {
    if (listing->count == 0) return 0;
    place_the_unplaced(listing, name);
    Finding *findings = listing->findings;
    qsort(findings, listing->count, sizeof *findings, compare_findings);
    Source source = {0};
    int lines = 0;
    for (size_t first = 0, end = 0; first < listing->count; first = end) {
        const Position position = findings[first].position;
        while (end < listing->count && compare_positions(findings[end].position, position) == 0)
            end++;
        const Span line = line_at(&source, position);
        if (span_has(line, deliberate)) continue;
        print_line(&findings[first], end - first, line);
        lines++;
    }
    free(source.contents.chars);
    return lines;
}

/* tenon audit */
#include "tools/audit/report.h"
#include "tools/compiler.h"
#include "tools/options.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FLAGS = 4, MOST_MESSAGE_LINES = 40 };

typedef struct Language {
    const char *(*compiler)(void);
    const char *variable; /* the environment variable that names another compiler */
    const char *output;   /* what a finding with no source line is said to be in */
    /* The user's options come between these two lists, so they can override `defaults` but not
     * `needs`. */
    const char *defaults[MOST_FLAGS + 1], *needs[MOST_FLAGS + 1];
    void (*scan)(Listing *); /* of assembly; NULL for PTX */
} Language;

/* C is compiled without optimisation, so that every line keeps its own instructions. */
static const Language c_for_x86 = {
    c_compiler, "CC", "(assembly)", {"-O0"}, {"-S", "-g1", "-fno-lto", "-masm=att"}, scan_x86};
static const Language c_for_aarch64 = {
    c_compiler, "CC", "(assembly)", {"-O0"}, {"-S", "-g1", "-fno-lto"}, scan_aarch64};
static const Language cuda_language = {cuda_compiler,         "CUDACXX", "(PTX)", {NULL},
                                       {"-ptx", "-lineinfo"}, NULL};

static _Noreturn void die_of(const char *path, const char *problem) {
    fprintf(stderr, "tenon: %s: %s\n", printable(path).chars, problem);
    _Exit(EXIT_TROUBLE);
}

static void print_messages(Contents messages) {
    Span rest = {messages.chars, messages.length};
    for (int i = 0; i < MOST_MESSAGE_LINES && rest.length; i++) {
        span_print(span_take_until(&rest, "\n"), stderr);
        fputc('\n', stderr);
    }
}

/* nvcc hands the file's full name to a shell of its own, between double quotes. */
static void refuse_shell_syntax(const char *path) {
    static const char syntax[] = "$`\"\\";
    char *full = realpath(path, NULL);
    if (strpbrk(path, syntax) || (full && strpbrk(full, syntax)))
        die_of(path, "nvcc cannot safely take a path with $, `, \" or \\ in it");
    free(full);
}

static const char **append_all(const char **end, const char *const *flags) {
    while (*flags)
        *end++ = *flags++;
    return end;
}

static Compilation run_compiler(const Language *language, const Options *options) {
    const char *path = options->words[0];
    /* A compiler would read a name that starts with - or @ as an option or a response file. */
    char *source = allocate((int64_t)strlen(path) + 3, 1);
    sprintf(source, "%s%s", strchr("-@", path[0]) ? "./" : "", path);

    const char **command = allocate(options->word_count + 2 * MOST_FLAGS + 2, sizeof *command);
    command[0] = language->compiler();
    const char **end = append_all(command + 1, language->defaults);
    for (int i = 1; i < options->word_count; i++)
        *end++ = options->words[i];
    *append_all(end, language->needs) = source;
    const Compilation compilation = compile(command);
    free(command);
    free(source);
    return compilation;
}

static Contents translate(const Language *language, const Options *options) {
    if (language == &cuda_language) refuse_shell_syntax(options->words[0]);
    const Compilation compilation = run_compiler(language, options);
    if (compilation.start_error)
        die("cannot start the compiler '%s': %s; %s can name another",
            printable(language->compiler()).chars, strerror(compilation.start_error),
            language->variable);
    if (!compilation.succeeded) {
        print_messages(compilation.messages);
        die_of(options->words[0], "it does not compile; options for the compiler go after --");
    }
    free(compilation.messages.chars);
    return compilation.output;
}

/* The compiler's target decides, which need not be this machine. */
static const Language *c_language(void) {
    Compilation answer = compile((const char *const[]){c_compiler(), "-dumpmachine", NULL});
    const bool is_arm =
        span_starts_among((Span){answer.messages.chars, answer.messages.length}, "aarch64 arm64");
    compilation_release(&answer);
    return is_arm ? &c_for_aarch64 : &c_for_x86;
}

/* Returns NULL for PTX, which needs no compiler. */
static const Language *language_of(const char *path) {
    if (span_ends(span_of(path), ".c")) return c_language();
    if (span_ends(span_of(path), ".cu")) return &cuda_language;
    if (!span_ends(span_of(path), ".ptx")) die_of(path, "expected a .cu, .ptx or .c file");
    return NULL;
}

static Contents obtain_listing(const Language *language, const Options *options) {
    const char *path = options->words[0], *problem;
    const Contents contents = read_contents(path, &problem);
    if (!contents.chars) die_of(path, problem);
    if (!language && options->word_count > 1) die_of(path, "PTX takes no compiler options");
    if (!language) return contents;
    free(contents.chars);
    return translate(language, options);
}

static void print_summary(const char *path, int lines) {
    fputs(printable(path).chars, stdout);
    if (lines == 0)
        puts(": no float code is computed in double");
    else
        printf(": float code is computed in double on %d line%s\n", lines, lines == 1 ? "" : "s");
}

int command_audit(const Options *options) {
    if (options->word_count == 0) die("audit takes a .cu, .ptx or .c file");
    const char *path = options->words[0];
    const Language *language = language_of(path);
    const Contents text = obtain_listing(language, options);

    Listing listing = listing_open((Span){text.chars, text.length});
    if (language && language->scan)
        language->scan(&listing);
    else if (!scan_ptx(&listing))
        die_of(path, "not PTX: it has no .version directive");
    const int lines = report_findings(&listing, language ? language->output : path);
    print_summary(path, lines);
    listing_close(&listing);
    free(text.chars);
    return lines ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

/* The input is the words after `tenon`, between spaces. It runs in a directory of samples. */
#include "tests/fuzz/support.h"
#include "tools/options.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORDS = 24 };

static jmp_buf refusal;

/* The linker sends the command's exits here. They free nothing, so leaks are not looked for. */
// NOLINTBEGIN(bugprone-reserved-identifier)
_Noreturn void __wrap__Exit(int status);
void __wrap__Exit(int status) {
    expect(status == EXIT_TROUBLE, "the exit status of an error");
    longjmp(refusal, 1);
}
// NOLINTEND(bugprone-reserved-identifier)

/* The other commands take long or start compilers, and so only have their options read. */
static const struct {
    const char *name;
    Command command;
    int (*run)(const Options *options);
} commands[] = {
    {"run", RUN, command_run},    {"diff", DIFF, command_diff},
    {"info", INFO, command_info}, {"explain", EXPLAIN, command_explain},
    {"bench", BENCH, NULL},       {"demo", DEMO, NULL},
    {"audit", AUDIT, NULL},       {"machine", MACHINE, command_machine},
};

static void run_command(int index, int count, char *const *words) {
    Options options = parse_options(commands[index].command, count, words);
    options.output = options.html = NULL;
    if (commands[index].run) commands[index].run(&options);
    free_options(&options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *rest = as_text(data, size), *words[MOST_WORDS];
    /* It stays in its directory and on the CPU, and cannot lift its own limits. */
    if (strchr(rest, '/') || strstr(rest, "cuda") || strstr(rest, "element_allowance")) return 0;
    const char *name = strsep(&rest, " ");
    int index = 0, count = 0;
    while (index < COUNT_OF(commands) && strcmp(name, commands[index].name) != 0)
        index++;
    if (index == COUNT_OF(commands)) return 0;
    if (commands[index].command & (RUN | EXPLAIN)) words[count++] = "--set=element_allowance=0";
    while (rest && count < MOST_WORDS)
        words[count++] = strsep(&rest, " ");
    if (setjmp(refusal) == 0) run_command(index, count, words);
    return 0;
}

#include "tools/options.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage:\n"
    "  tenon run CASE.safetensors [NAME=VALUE]... [OPTION]...   run a stored call\n"
    "  tenon run OP NAME=VALUE... [OPTION]...                   run an op\n"
    "  tenon explain CASE [--a SIDE] [--b SIDE] [OPTION]...     say why two results differ\n"
    "  tenon diff A B                                           compare two files' tensors\n"
    "  tenon bench [OP|CASE]... [NAME=VALUE]... [OPTION]...     time ops, and measure their error\n"
    "  tenon bench RUN.json [--baseline OLD.json] [OPTION]...   show or compare saved runs\n"
    "  tenon info [ops|settings|kernels|plans|fidelity]         dtypes and devices, or a list\n"
    "  tenon machine info [FILE]                                describe a machine file\n"
    "  tenon machine merge FILE... -o FILE                      join machine files of one GPU\n"
    "  tenon demo [NAME|all]                                    show a classic effect, live\n"
    "  tenon audit FILE.cu|.ptx|.c [-- COMPILER OPTION...]      find float code done in double\n"
    "\n"
    "A tensor is FILE.npy, FILE.safetensors[:NAME], or a float32 list such as [1,2.5].\n"
    "\n"
    "Options of run and bench:\n"
    "  --device D                 cpu (the default), cuda, cuda:N, sim:h100 and the like,\n"
    "                             sim:FILE for a machine file, or exact\n"
    "  --set KEY=VALUE            change a setting; see tenon info settings\n"
    "  --profile P, --threads N, --isa scalar|avx2|avx512|neon\n"
    "                             short for --set with those keys\n"
    "  --plan FIELD=VALUE         overrule a choice of arithmetic; see tenon info plans\n"
    "Options of run:\n"
    "  -o, --output FILE          write .safetensors or .npy, and print nothing\n"
    "  --trace                    name each kernel, with its plan, on standard error\n"
    "Options of explain:\n"
    "  --a SIDE, --b SIDE         a file of results, or a device with settings, such as\n"
    "                             sim:a100,matmul_tf32=true (PyTorch on a CPU, and sim:h100)\n"
    "  --set KEY=VALUE            change a setting on both sides\n"
    "  --json, --html FILE        print JSON; also write a page\n"
    "Options of bench, where arguments, --device, --set, --dtype and --layout take lists (A,B):\n"
    "  --device cpu,torch:cpu     beside PyTorch; also torch:cuda, and torch.compile:cpu or :cuda\n"
    "  NAME=64x3x7x7              a random tensor of that shape\n"
    "  --shape 8x64x56x56         the input's, or MxKxN for products; may be repeated\n"
    "  --dtype D                  a dtype, or tf32\n"
    "  --layout L                 contiguous, channels_last, transposed or strided\n"
    "  --cache cold|warm          whether the caches are emptied before each sample (cold)\n"
    "  --time SECONDS             how long to sample each row (0.5)\n"
    "  --reference R              what errors are against: auto, exact, float64 or none\n"
    "  --baseline RUN.json        compare each row with a saved run's\n"
    "  --json, --csv              print that, and no table\n"
    "  -o, --output RUN.json      also save the run\n"
    "  --html FILE                also write a page with plots\n"
    "\n"
    "Exit status: 0; 1 if diff finds a difference, explain a fault, audit a line or bench a wrong\n"
    "result; 2 on an error.\n"
    "\n"
    "Example:\n"
    "  tenon run sum input=x.npy dim=1 --device cuda -o y.npy\n";

static const struct {
    const char *name;
    Command command;
    int (*run)(const Options *options);
} commands[] = {
    {"run", RUN, command_run},       {"explain", EXPLAIN, command_explain},
    {"diff", DIFF, command_diff},    {"bench", BENCH, command_bench},
    {"info", INFO, command_info},    {"demo", DEMO, command_demo},
    {"audit", AUDIT, command_audit}, {"machine", MACHINE, command_machine},
};

static int print_usage(void) {
    fputs(usage, stdout);
    return EXIT_SUCCESS;
}

static int run_command(const char *name, int count, char *const *arguments) {
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_usage();
    if (strcmp(name, "--version") == 0) {
        printf("tenon %s\n", tn_version());
        return EXIT_SUCCESS;
    }
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) != 0) continue;
        Options options = parse_options(commands[i].command, count, arguments);
        const int status = options.help ? print_usage() : commands[i].run(&options);
        free_options(&options);
        return status;
    }
    die("unknown command '%s'; expected run, explain, diff, bench, info, machine, demo or audit",
        name);
}

int main(int count, char **arguments) {
    if (count < 2) {
        fputs(usage, stderr);
        return EXIT_TROUBLE;
    }
    signal(SIGXFSZ, SIG_IGN); /* so that a write past a size limit fails, and is cleaned up */
    const int status = run_command(arguments[1], count - 2, arguments + 2);
    finish_output();
    return status;
}

/* tenon demo */
#include "tools/demo/demos.h"
#include "tools/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct Entry {
    const char *name, *summary;
    Demo *run;
} demos[] = {
    {"intermediate", "float against double intermediates, on the CPU and on a GPU",
     demo_intermediate},
    {"literal", "what 3.4 does in place of 3.4f", demo_literal},
    {"batchnorm", "why PyTorch's CPU batch norm accumulates in double", demo_batchnorm},
    {"tf32", "one computation, as a matmul and as a convolution", demo_tf32},
    {"reduced-reduction", "partial sums in 16 bits", demo_reduced_reduction},
    {"fp8", "the short accumulator of float8 tensor cores", demo_fp8},
    {"half", "float16 in software and in hardware", demo_half},
    {"fp64", "what float64 costs on a GPU", demo_fp64},
    {"x87", "80-bit intermediates", demo_x87},
    {"autocast", "mixed precision has other rules on each device", demo_autocast},
    {"model", "a transformer's logits change with the batch and the device", demo_model},
};

static void list_demos(FILE *stream) {
    for (int i = 0; i < COUNT_OF(demos); i++)
        fprintf(stream, "  %-18s %s\n", demos[i].name, demos[i].summary);
    fprintf(stream, "  %-18s %s\n", "all", "each of them in turn");
}

static void run_demo(const struct Entry *demo) {
    DemoEnv env;
    env_open(&env);
    printf("== %s: %s\n", demo->name, demo->summary);
    printf("GPU: %s (%s), %s\n", env.gpu_info->name, env.gpu_info->model,
           env_has_real_gpu(&env) ? "real" : "simulated, since no real one can be used here");
    demo->run(&env);
    env_close(&env);
}

int command_demo(const Options *options) {
    if (options->word_count > 1) die("demo takes one name; tenon demo lists them");
    if (options->word_count == 0) {
        puts("tenon demo NAME runs one of these:");
        list_demos(stdout);
        return EXIT_SUCCESS;
    }
    const char *name = options->words[0];
    int shown = 0;
    for (int i = 0; i < COUNT_OF(demos); i++) {
        if (strcmp(name, "all") != 0 && strcmp(name, demos[i].name) != 0) continue;
        if (shown++) putchar('\n');
        run_demo(&demos[i]);
    }
    if (shown) return EXIT_SUCCESS;
    fprintf(stderr, "tenon: unknown demo '%s'; expected one of these:\n", printable(name).chars);
    list_demos(stderr);
    return EXIT_TROUBLE;
}

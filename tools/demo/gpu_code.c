#include "tools/demo/gpu_code.h"

#include <stdlib.h>
#include <string.h>

bool compile_for_gpu(Compilation *compilation, const DemoEnv *env, const char *mode,
                     const char *source, const char *wanted) {
    Label architecture = {""};
    label_append(&architecture, "-arch=sm_%d", env->gpu_info->compute_capability);
    const char *const command[] = {cuda_compiler(), mode, architecture.chars, "-Xptxas=-v", NULL};
    *compilation = compile_text(command, "kernels.cu", source);
    if (compilation->succeeded) return true;
    print_paragraph("%s need nvcc, which %s.", wanted,
                    compilation->start_error ? "was not found" : "could not compile for this GPU");
    compilation_release(compilation);
    return false;
}

int count_in_kernel(const Compilation *ptx, const char *kernel, const char *words) {
    Label heading = {""};
    label_append(&heading, ".entry %s(", kernel);
    const char *at = strstr(ptx->output.chars, heading.chars);
    if (!at) return 0;
    const char *end = strstr(at + 1, ".entry ");
    int count = 0;
    while ((at = strstr(at + 1, words)) && (!end || at < end))
        count++;
    return count;
}

int registers_of_kernel(const Compilation *cubin, const char *kernel) {
    Label heading = {""};
    label_append(&heading, "entry function '%s'", kernel);
    const char *at = strstr(cubin->messages.chars, heading.chars);
    if (at) at = strstr(at, "Used ");
    return at ? (int)strtol(at + strlen("Used "), NULL, 10) : 0;
}

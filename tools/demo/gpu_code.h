/* Compiles a kernel for the demo's GPU, if nvcc is installed. The kernel is never run. */
#pragma once

#include "tools/compiler.h"
#include "tools/demo/env.h"

/* `mode` is "-ptx" or "-cubin". On failure, this prints that `wanted` cannot be shown. */
bool compile_for_gpu(Compilation *compilation, const DemoEnv *env, const char *mode,
                     const char *source, const char *wanted);

/* Counts the occurrences of `words` in the PTX of one kernel. */
int count_in_kernel(const Compilation *ptx, const char *kernel, const char *words);
/* Returns the register count that ptxas reported for a kernel, or 0. */
int registers_of_kernel(const Compilation *cubin, const char *kernel);

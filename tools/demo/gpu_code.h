/* Has nvcc, where there is one, compile a kernel for the stage's GPU. Nothing is run. */
#pragma once

#include "tools/compiler.h"
#include "tools/demo/stage.h"

/* `mode` is "-ptx" or "-cubin". Where it fails, it prints that `wanted` must go without. */
bool compile_for_gpu(Compilation *compilation, const Stage *stage, const char *mode,
                     const char *source, const char *wanted);

/* How often `words` stand in the PTX of one kernel. */
int count_in_kernel(const Compilation *ptx, const char *kernel, const char *words);
/* From ptxas's report, or 0. */
int registers_of_kernel(const Compilation *cubin, const char *kernel);

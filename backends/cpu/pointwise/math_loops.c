/* One pair of loops serves every function that is just a call of a math routine. */
#define FUNCTION_ROWS(ROW)
#include "backends/cpu/pointwise/function_loops.h"

FORMULA Value routine_formula(Evaluation *e) {
    return call_routine(e, e->routine, e->x[0]);
}

/* The routine reads and writes the runs themselves, so few lines at a time that prefetches never
 * queue up. Only streamed results pass through a buffer. */
void VARIANT(map_routine_natively)(MathRoutine *routine, const FunctionRuns *runs) {
    enum { STEP = 8 * LINE };
    _Alignas(CACHE_LINE) Value buffer[STEP];
    const Value *input = runs->inputs[0];
    Value *output = runs->output;
    for (int64_t left = runs->count; left > 0; left -= STEP, input += STEP, output += STEP) {
        const bool streams = runs->streams && left >= STEP;
        for (int64_t line = 0; line < STEP; line += LINE) {
            __builtin_prefetch((const char *)(input + line) + PREFETCH_BYTES);
            if (!streams) __builtin_prefetch(output + STEP + line, 1);
        }
        routine(MATH_SLEEF, (MathBatch){streams ? buffer : output, input,
                                        .count = min_i64(STEP, left), .is_native = true});
        for (int64_t i = 0; streams && i < STEP; i += VECTOR_LANES)
            vector_stream(output + i, vector_load(buffer + i));
    }
}

void VARIANT(map_routine_as_planned)(MathRoutine *routine, const FunctionRuns *runs,
                                     MathLibrary library) {
    apply(routine_formula, (LoopForm){1, .routine = routine}, library, *runs);
}

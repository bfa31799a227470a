/* One pair of loops serves every function that is just a call of a math routine. */
#define FUNCTION_ROWS(ROW)
#include "backends/cpu/pointwise/function_loops.h"

FORMULA Value routine_formula(Evaluation *e) {
    return call_routine(e, e->routine, e->x[0]);
}

void VARIANT(map_routine_natively)(MathRoutine *routine, const FunctionRuns *runs) {
    apply(routine_formula, (LoopForm){1, .is_native = true, .routine = routine}, MATH_SLEEF, *runs);
}

void VARIANT(map_routine_as_planned)(MathRoutine *routine, const FunctionRuns *runs,
                                     MathLibrary library) {
    apply(routine_formula, (LoopForm){1, .routine = routine}, library, *runs);
}

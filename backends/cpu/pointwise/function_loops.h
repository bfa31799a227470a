/* Makes the FunctionKernels of one file of functions/. The build includes this after that file, and
 * gives the file's rows of the table as FUNCTION_ROWS. */
#pragma once

#include "backends/cpu/direct.h"
#include "backends/cpu/pointwise/function_kernels.h"
#include "functions/support/evaluation.h"

enum {
    /* Math functions take so few elements at a time that memory works while they do. */
    BATCH = 16 * LINE,
    /* The later inputs are mostly coefficients. */
    PREFETCHED_INPUTS = 3,
};

/* GCC would compile a second copy for the constants that borrow_planned_loop passes. */
#ifdef __clang__
#define NEVER_COPIED static __attribute__((noinline))
#else
#define NEVER_COPIED static __attribute__((noinline, noclone))
#endif

/* What a loop is compiled for. */
typedef struct LoopForm {
    int inputs; /* the arguments that come from Runs.inputs; the others are Runs.scalars */
    bool is_native, fused;
    MathRoutine *routine; /* for a formula that leaves open which function it calls */
} LoopForm;

/* The results of a batch's math calls. */
typedef struct Answers {
    _Alignas(CACHE_LINE) Value of[MAX_MATH_CALLS][BATCH];
} Answers;

/* Runs the formula on nothing, to see which math calls it makes. The compiler folds this away. */
SPECIALISED Evaluation dry_run(FunctionFormula *formula, LoopForm form, int answered) {
    Evaluation e = {.is_native = form.is_native,
                    .fused = form.fused,
                    .answered = answered,
                    .routine = form.routine};
    formula(&e);
    return e;
}

/* Element `i` of the runs, which is element `at` of the batch. */
SPECIALISED Evaluation start_evaluation(LoopForm form, const FunctionRuns *runs, int64_t i,
                                        const Answers *answers, int answered, int64_t at) {
    Evaluation e = {.is_native = form.is_native, .fused = form.fused, .answered = answered};
#pragma GCC unroll 8
    for (int k = 0; k < form.inputs; k++)
        e.x[k] = runs->inputs[k][i];
    const int scalars = form.is_native ? (int)min_i64(MAX_SCALARS, MAX_ARGUMENTS - form.inputs) : 0;
#pragma GCC unroll 8
    for (int k = 0; k < scalars; k++)
        e.x[form.inputs + k] = runs->scalars[k];
#pragma GCC unroll 8
    for (int call = 0; call < answered; call++)
        e.answers[call] = answers->of[call][at];
    return e;
}

SPECIALISED void next_line(LoopForm form, FunctionRuns *runs) {
#pragma GCC unroll 8
    for (int k = 0; k < form.inputs; k++)
        runs->inputs[k] += form.is_native ? LINE : runs->steps[k];
}

SPECIALISED void note_arguments(FunctionFormula *formula, LoopForm form, const FunctionRuns *runs,
                                int64_t i, Answers *answers, Value *second, int call, int64_t at) {
    Evaluation e = start_evaluation(form, runs, i, answers, call, at);
    formula(&e);
    answers->of[call][at] = e.arguments[0];
    if (e.is_binary) second[at] = e.arguments[1];
}

/* Answers the formula's math call number `call`, for the next `count` elements. */
SPECIALISED void answer(FunctionFormula *formula, LoopForm form, MathLibrary library,
                        FunctionRuns runs, Answers *answers, int call, int64_t count) {
    _Alignas(CACHE_LINE) Value second[BATCH];
    int64_t line = 0;
#pragma GCC unroll 1
    for (; line + LINE <= count; line += LINE, next_line(form, &runs)) {
#pragma omp simd
        for (int64_t i = 0; i < LINE; i++)
            note_arguments(formula, form, &runs, i, answers, second, call, line + i);
    }
#pragma GCC unroll 1
    for (int64_t i = 0; line + i < count; i++)
        note_arguments(formula, form, &runs, i, answers, second, call, line + i);
    Value *values = answers->of[call];
    dry_run(formula, form, call)
        .routine(library, (MathBatch){values, values, second, count, form.is_native, false});
}

SPECIALISED Value result_at(FunctionFormula *formula, LoopForm form, const FunctionRuns *runs,
                            int64_t i, const Answers *answers, int calls, int64_t at) {
    Evaluation e = start_evaluation(form, runs, i, answers, calls, at);
    const Value result = formula(&e);
    return form.is_native ? result : with_canonical_nan(result);
}

/* Writes the next `count` results, and moves the runs on by the whole lines among them. */
SPECIALISED void finish(FunctionFormula *formula, LoopForm form, FunctionRuns *runs,
                        const Answers *answers, int calls, int64_t count) {
    /* A cheap native function on data that is in cache would only be slowed by prefetching. */
    const bool by_lines = !is_value_type(TN_INT64) && (!form.is_native || calls || runs->streams);
    const int prefetched = (int)min_i64(form.inputs, PREFETCHED_INPUTS);
    const int64_t in_lines = by_lines ? round_down(count, LINE) : 0;
    int64_t line = 0;
#pragma GCC unroll 1
    for (; line < in_lines; line += LINE, next_line(form, runs)) {
        _Alignas(CACHE_LINE) Value results[LINE];
#pragma GCC unroll 8
        for (int k = 0; k < prefetched; k++)
            __builtin_prefetch((const char *)runs->inputs[k] + PREFETCH_BYTES);
#pragma omp simd
        for (int64_t i = 0; i < LINE; i++)
            results[i] = result_at(formula, form, runs, i, answers, calls, line + i);
#pragma GCC unroll 4
        for (int64_t i = 0; i < LINE; i += VECTOR_LANES)
            vector_send(VALUE_DTYPE, runs->output, i, runs->streams, vector_load(results + i));
        runs->output += LINE;
    }
    const int64_t left = count - line;
#pragma omp simd
    for (int64_t i = 0; i < left; i++)
        runs->output[i] = result_at(formula, form, runs, i, answers, calls, line + i);
}

SPECIALISED void apply(FunctionFormula *formula, LoopForm form, MathLibrary library,
                       FunctionRuns runs) {
    const int calls = dry_run(formula, form, 0).calls;
    if (calls == 0) {
        finish(formula, form, &runs, NULL, 0, runs.count);
        return;
    }
    Answers answers;
    for (int64_t left = runs.count; left > 0; left -= BATCH) {
        const int64_t count = min_i64(BATCH, left);
#pragma GCC unroll 8
        for (int call = 0; call < calls; call++)
            answer(formula, form, library, runs, &answers, call, count);
        finish(formula, form, &runs, &answers, calls, count);
    }
}

/* The loops of every function that is ONLY_MATH. They are in math_loops.c. */
void VARIANT(map_routine_natively)(MathRoutine *routine, const FunctionRuns *runs);
void VARIANT(map_routine_as_planned)(MathRoutine *routine, const FunctionRuns *runs,
                                     MathLibrary library);

SPECIALISED bool has_planned_loop(unsigned flags) {
    return !is_value_type(TN_INT64) && !(flags & (GIVES_BOOL | INTEGERS_ONLY));
}

/* A planned loop reads its scalars as inputs. */
SPECIALISED void borrow_planned_loop(PlannedLoop *loop, int inputs, int scalars,
                                     FunctionRuns runs) {
    _Alignas(CACHE_LINE) Value lines[MAX_SCALARS][LINE];
    for (int k = 0; k < inputs; k++)
        runs.steps[k] = LINE;
    for (int k = 0; k < scalars; k++) {
        for (int64_t i = 0; i < LINE; i++)
            lines[k][i] = runs.scalars[k];
        runs.inputs[inputs + k] = lines[k];
        runs.steps[inputs + k] = 0;
    }
    loop(&runs, true, MATH_SLEEF);
}

SPECIALISED void apply_natively(FunctionFormula *formula, PlannedLoop *planned, int inputs,
                                int scalars, unsigned flags, const FunctionRuns *runs) {
    const bool is_common_build = VECTOR_FUSES && sizeof(Value) == sizeof(float);
    if (flags & REPLAY_ONLY || (flags & INTEGERS_ONLY && !is_value_type(TN_INT64))) return;
    const LoopForm form = {inputs, .is_native = true, .fused = true};
    const Evaluation dry = dry_run(formula, form, 0);
    if (dry.is_whole)
        dry.routine(MATH_SLEEF, (MathBatch){runs->output, runs->inputs[0], NULL, runs->count, true,
                                            runs->streams});
    else if (flags & ONLY_MATH)
        VARIANT(map_routine_natively)(dry.routine, runs);
    else if (flags & RARE && !is_common_build && has_planned_loop(flags))
        borrow_planned_loop(planned, inputs, scalars, *runs);
    else
        apply(formula, form, MATH_SLEEF, *runs);
}

SPECIALISED void apply_as_planned(FunctionFormula *formula, int arguments, unsigned flags,
                                  const FunctionRuns *runs, bool fused, MathLibrary library) {
    if (!has_planned_loop(flags)) return;
    const LoopForm fusing = {arguments, .fused = true}, unfused = {arguments, .fused = false};
    if (flags & ONLY_MATH)
        VARIANT(map_routine_as_planned)(dry_run(formula, fusing, 0).routine, runs, library);
    else if (!fused && dry_run(formula, unfused, 0).can_fuse)
        apply(formula, unfused, library, *runs);
    else
        apply(formula, fusing, library, *runs);
}

/* A common function that calls no math routine waits for memory, unless it has to convert. */
#define HAS_PAIRS_LOOP(flags)                                                                      \
    (VECTOR_FUSES && VALUE_DTYPE == TN_FLOAT32 && !((flags) & ~ROUNDS_ONCE))

/* The result for the bfloat16 that lies `shift` bits up in word `i`, in its place in the word. */
SPECIALISED uint32_t half_of_pair(FunctionFormula *formula, int inputs, const PairRuns *runs,
                                  int64_t i, int shift) {
    Evaluation e = {.is_native = true, .fused = true};
#pragma GCC unroll 8
    for (int k = 0; k < inputs; k++)
        e.x[k] = (Value)float_of_bits((runs->inputs[k][i] << (16 - shift) & runs->masks[k]) |
                                      runs->constants[k]);
#pragma GCC unroll 8
    for (int k = 0; k < MAX_SCALARS; k++)
        e.x[inputs + k] = runs->scalars[k];
    const float y = (float)formula(&e);
    return (y != y ? 0x7fc0 : shift_nearest_even(bits_of_float(y), 16)) << shift;
}

/* A word's two bfloat16 become floats by a shift and a mask, with no shuffle among lanes. */
SPECIALISED void apply_to_pairs(FunctionFormula *formula, int inputs, PairRuns runs) {
    enum { WORDS = CACHE_LINE / sizeof(Bfloat16Pair) };
    for (int64_t line = 0; line < runs.count; line += WORDS) {
#pragma GCC unroll 8
        for (int k = 0; k < inputs; k++)
            __builtin_prefetch((const char *)(runs.inputs[k] + line) + PREFETCH_BYTES);
#pragma omp simd
        for (int64_t i = line; i < line + WORDS; i++)
            runs.output[i] = half_of_pair(formula, inputs, &runs, i, 0) |
                             half_of_pair(formula, inputs, &runs, i, 16);
    }
}

#define DEFINE_KERNELS(name, inputs, scalars, flags)                                               \
    NEVER_COPIED void name##_as_planned(const FunctionRuns *runs, bool fused,                      \
                                        MathLibrary library) {                                     \
        apply_as_planned(name##_formula, (inputs) + (scalars), flags, runs, fused, library);       \
    }                                                                                              \
    static void name##_natively(const FunctionRuns *runs) {                                        \
        apply_natively(name##_formula, name##_as_planned, inputs, scalars, flags, runs);           \
    }                                                                                              \
    static inline void name##_on_pairs(const PairRuns *runs) {                                     \
        if (HAS_PAIRS_LOOP(flags)) apply_to_pairs(name##_formula, inputs, *runs);                  \
    }                                                                                              \
    const FunctionLoops VARIANT(name##_kernels) = {flags, name##_natively, name##_as_planned,      \
                                                   HAS_PAIRS_LOOP(flags) ? name##_on_pairs         \
                                                                         : NULL};
FUNCTION_ROWS(DEFINE_KERNELS)

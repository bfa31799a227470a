#include "tools/bench/accuracy.h"

/* The dtype that decides what can serve as a reference: the first result's. */
static tn_dtype result_dtype(const Outputs *outputs) {
    for (int i = 0; i < outputs->count; i++)
        if (outputs->tensors[i]) return tn_tensor_dtype(outputs->tensors[i]);
    return TN_NO_DTYPE;
}

static void widen_tensors(tn_call *call) {
    for (Argument argument = {0}; next_tensor(&argument, call);) {
        if (!is_floating(tn_tensor_dtype(argument.tensor))) continue;
        tn_tensor *wide = NULL;
        check(tn_to(NULL, &wide, argument.tensor, TN_FLOAT64));
        give_tensor(call, argument.name.chars, wide);
    }
}

/* Under none of the benchmark's choices of arithmetic. */
static tn_status run_reference(Outputs *truth, const Benchmark *benchmark, Reference reference,
                               bool unrounded) {
    PreparedCall prepared;
    Label refusal = {""}, allowance;
    if (!prepare_benchmark(&prepared, &refusal, benchmark,
                           reference == EXACT ? tn_exact() : tn_cpu()))
        die("%s", refusal.chars);
    tn_context *plain;
    check(tn_context_create(&plain));
    check(tn_context_get(prepared.context, allowance.chars, sizeof allowance.chars,
                         "element_allowance"));
    check(tn_context_set(plain, "element_allowance", allowance.chars));
    if (reference == EXACT) {
        check(tn_context_set(plain, "exact_float64", unrounded ? "true" : "false"));
    } else {
        check(tn_context_set(plain, "accumulator", "float64"));
        if (unrounded) widen_tensors(prepared.call);
    }
    const tn_status status = run_for_outputs(truth, plain, prepared.call);
    tn_context_release(plain);
    release_prepared(&prepared);
    return status;
}

void check_outputs(Harness *harness, Row *row, const Benchmark *benchmark, const Outputs *outputs,
                   const tn_cost *cost, double epsilon) {
    const tn_dtype dtype = result_dtype(outputs);
    Reference reference = dtype ? benchmark->request->reference : NO_REFERENCE;
    if (reference == AUTOMATIC) reference = choose_reference(cost, dtype, SHORT_WAIT);
    row->reference = printable(reference_names[reference]);
    if (reference == NO_REFERENCE) return;
    /* Comparisons depend on the dtype that they are made in, and mma has no float64 form. */
    Outputs truth;
    if (!is_floating(dtype) || run_reference(&truth, benchmark, reference, true) != TN_OK)
        check(run_reference(&truth, benchmark, reference, false));
    for (int i = 0; i < outputs->count; i++)
        if (outputs->tensors[i] && truth.tensors[i])
            insist(harness,
                   check_output(harness, row, outputs->tensors[i], truth.tensors[i], epsilon));
    release_outputs(&truth);
}

#include "tools/bench/accuracy.h"

#include "tools/explain/measures.h"

#include <math.h>
#include <stdlib.h>

/* The dtype that decides what can serve as a reference: the first result's. */
static tn_dtype result_dtype(const Outputs *outputs) {
    for (int i = 0; i < outputs->count; i++)
        if (outputs->tensors[i]) return tn_tensor_dtype(outputs->tensors[i]);
    return TN_NO_DTYPE;
}

/* float64 cannot judge float64, so there the exact device is worth a longer wait. */
static Reference choose_reference(const Benchmark *benchmark, const tn_cost *cost, tn_dtype dtype) {
    if (!dtype) return NO_REFERENCE;
    if (benchmark->request->reference != AUTOMATIC) return benchmark->request->reference;
    const tn_device_info *host;
    check(tn_device_describe(&host, tn_cpu()));
    const double exact_seconds = (1e-9 * cost->flops + 1e-6 * cost->elements) / host->processors;
    if (dtype == TN_FLOAT64) return exact_seconds < 20 ? EXACT : NO_REFERENCE;
    return exact_seconds < 0.1 ? EXACT : FLOAT64;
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

typedef struct Distance {
    Difference difference;
    Norms truth;
    bool differs_in_kind; /* a NaN, an infinity or an integer that should be something else */
} Distance;

static void add_real(Distance *distance, double x, double truth, const tn_dtype_info *format) {
    if (isfinite(x) && isfinite(truth)) {
        /* Below the normal range, a format promises no digits. */
        norms_add(&distance->truth, (long double)fmax(fabs(truth), format->smallest_normal),
                  distance->difference.count);
        difference_add(&distance->difference, (long double)x, (long double)truth);
        return;
    }
    const bool overflows = isinf(x) && fabs(truth) >= format->highest && (x > 0) == (truth > 0);
    distance->differs_in_kind |= !overflows && !(isnan(x) && isnan(truth));
}

static Element *read_part(const tn_tensor *flat, int64_t start, int64_t end) {
    tn_tensor *part;
    check(tn_slice(&part, flat, 0, start, end, 1));
    Element *elements = read_elements(NULL, part);
    tn_tensor_release(part);
    return elements;
}

/* A difference in kind counts as 1: no digit is right. */
static double relative_error(const tn_tensor *output, const tn_tensor *truth) {
    enum { PART = 1 << 20 };
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(output));
    const int64_t count = tn_tensor_numel(output);
    if (count != tn_tensor_numel(truth)) return 1;
    tn_tensor *flat_output, *flat_truth;
    check(tn_reshape(NULL, &flat_output, output, TN_INTS(count)));
    check(tn_reshape(NULL, &flat_truth, truth, TN_INTS(count)));
    Distance distance = {0};
    for (int64_t start = 0; start < count; start += PART) {
        Element *got = read_part(flat_output, start, start + PART),
                *wanted = read_part(flat_truth, start, start + PART);
        for (int64_t i = 0; i < PART && start + i < count; i++)
            if (format->kind == TN_KIND_FLOAT)
                add_real(&distance, got[i].real, wanted[i].real, format);
            else
                distance.differs_in_kind |= got[i].integer != wanted[i].integer;
        free(got);
        free(wanted);
    }
    tn_tensor_release(flat_output);
    tn_tensor_release(flat_truth);
    if (distance.differs_in_kind) return 1;
    return fmin(1, relative_to(&distance.difference, &distance.truth).norm);
}

Accuracy check_outputs(const Benchmark *benchmark, const Outputs *outputs, const tn_cost *cost,
                       double epsilon) {
    const tn_dtype dtype = result_dtype(outputs);
    Accuracy accuracy = {choose_reference(benchmark, cost, dtype), .error = (double)NAN};
    if (accuracy.reference == NO_REFERENCE) return accuracy;
    /* Comparisons depend on the dtype that they are made in, and mma has no float64 form. */
    Outputs truth;
    if (!is_floating(dtype) || run_reference(&truth, benchmark, accuracy.reference, true) != TN_OK)
        check(run_reference(&truth, benchmark, accuracy.reference, false));
    accuracy.error = 0;
    for (int i = 0; i < outputs->count; i++) {
        const tn_tensor *output = outputs->tensors[i];
        if (!output) continue;
        const double error = relative_error(output, truth.tensors[i]);
        const double coarsest = fmax(epsilon, tn_dtype_describe(tn_tensor_dtype(output))->epsilon);
        accuracy.error = fmax(accuracy.error, error);
        accuracy.wrong |= error > sqrt(coarsest); /* more than half of the digits */
    }
    release_outputs(&truth);
    return accuracy;
}

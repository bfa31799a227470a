#include "tools/explain/ties.h"

#include <stdlib.h>

/* The call's input as slices along one dim, with room to check one of them. */
typedef struct Slices {
    const double *input;
    int64_t count, length, inner;
    int64_t results; /* for each slice */
    bool *is_taken;
    double *expected, *found;
} Slices;

static int by_rank(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

/* Reads the elements that a slice's indices name. Fails if an index is out of range or repeated, or
 * if the outcome has other values. */
static bool read_named(double *named, const Slices *slices, int64_t slice, const Outcome *outcome) {
    const Output *indices = &outcome->outputs[outcome->count - 1];
    const int64_t row = slice / slices->inner, column = slice % slices->inner;
    memset(slices->is_taken, 0, (size_t)slices->length);
    for (int64_t i = 0; i < slices->results; i++) {
        const int64_t at = (row * slices->results + i) * slices->inner + column;
        const double index = value_at(indices, at), value = value_at(outcome->outputs, at);
        if (!(index >= 0 && index < (double)slices->length) || slices->is_taken[(int64_t)index])
            return false;
        slices->is_taken[(int64_t)index] = true;
        named[i] = slices->input[(row * slices->length + (int64_t)index) * slices->inner + column];
        if (outcome->count > 1 && by_rank(&named[i], &value) != 0) return false;
    }
    return true;
}

static bool name_equal_elements(const Slices *slices, const Outcome *truth, const Outcome *outcome,
                                bool in_any_order) {
    for (int64_t slice = 0; slice < slices->count; slice++) {
        if (!read_named(slices->expected, slices, slice, truth) ||
            !read_named(slices->found, slices, slice, outcome))
            return false;
        if (in_any_order) {
            qsort(slices->expected, (size_t)slices->results, sizeof(double), by_rank);
            qsort(slices->found, (size_t)slices->results, sizeof(double), by_rank);
        }
        for (int64_t i = 0; i < slices->results; i++)
            if (by_rank(&slices->expected[i], &slices->found[i]) != 0) return false;
    }
    return true;
}

/* The results of an unsorted topk may come in any order, and PyTorch's own then do. */
static bool is_unsorted(const Truth *truth, const SoundRuns *sound) {
    const Output *values = truth->outcome.outputs;
    for (int run = 0; truth->outcome.count > 1 && run < sound->usual; run++)
        for (int64_t i = 0; i < values->count; i++)
            if (by_rank(&(double){value_at(values, i)},
                        &(double){value_at(sound->outcomes[run].outputs, i)}) != 0)
                return true;
    return false;
}

/* Whether results of this shape can come from slices along `dim`. */
static bool runs_along(tn_ints input, tn_ints results, int dim) {
    const int dropped = input.count - results.count;
    if (dropped != 0 && dropped != 1) return false;
    for (int d = 0; d < input.count; d++)
        if (d != dim && input.values[d] != results.values[d > dim ? d - dropped : d]) return false;
    return dropped || results.values[dim] <= input.values[dim];
}

bool differs_only_in_ties(Study *study, const Truth *truth, const SoundRuns *sound,
                          const Outcome *outcome) {
    const Output *result = truth->outcome.outputs;
    if (!selects_indices(study) || !has_indices(truth, outcome) || result->count == 0) return false;
    const Mark mark = mark_holdings(study);
    const tn_tensor *input = tn_call_tensor(prepare(study, &default_cpu).call, "input");
    const tn_ints shape = tn_tensor_shape(input);
    const int64_t count = tn_tensor_numel(input);
    double *values = new_memory(study, count, sizeof *values);
    require(study, tn_to_host(NULL, values, (size_t)count * sizeof *values, input, TN_FLOAT64));

    /* A call does not show its dim, but the truth's shape and values hardly fit another. */
    bool only_ties = false;
    int64_t inner = 1;
    for (int dim = shape.count - 1; dim >= 0 && !only_ties; inner *= shape.values[dim--]) {
        if (!runs_along(shape, result->shape, dim)) continue;
        const int64_t length = shape.values[dim], results = result->count / (count / length);
        const Slices slices = {values,
                               count / length,
                               length,
                               inner,
                               results,
                               new_memory(study, length, sizeof(bool)),
                               new_memory(study, results, sizeof(double)),
                               new_memory(study, results, sizeof(double))};
        only_ties =
            name_equal_elements(&slices, &truth->outcome, outcome, is_unsorted(truth, sound));
    }
    drop_since(study, mark);
    return only_ties;
}

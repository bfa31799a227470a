#include "tools/harness/errors.h"

#include "tools/explain/measures.h"

const char *const reference_names[REFERENCE_COUNT] = {"auto", "exact", "float64", "none"};

/* float64 cannot judge float64, so there the exact device is worth a longer wait. */
Reference choose_reference(const tn_cost *cost, tn_dtype dtype, double patience) {
    const tn_device_info *host;
    const int cores = tn_device_describe(&host, tn_cpu()) == TN_OK ? host->processors : 1;
    const double exact_seconds = (1e-9 * cost->flops + 1e-6 * cost->elements) / cores;
    if (dtype == TN_FLOAT64) return exact_seconds < LONG_WAIT ? EXACT : NO_REFERENCE;
    return exact_seconds < patience ? EXACT : FLOAT64;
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

enum { PART = 4096 };

typedef union Part {
    double reals[PART];
    int64_t integers[PART];
} Part;

static tn_status read_part(Part *part, const tn_tensor *flat, int64_t start, bool as_reals) {
    tn_tensor *slice = NULL;
    tn_status status = tn_slice(&slice, flat, 0, start, start + PART, 1);
    if (status == TN_OK)
        status = tn_to_host(NULL, part, sizeof *part, slice, as_reals ? TN_FLOAT64 : TN_INT64);
    tn_tensor_release(slice);
    return status;
}

static tn_status flatten_on_host(tn_tensor **flat, const tn_tensor *tensor) {
    tn_tensor *on_host = NULL;
    tn_status status = tn_tensor_device(tensor).type == TN_DEVICE_CUDA
                           ? tn_to_device(NULL, &on_host, tensor, tn_cpu())
                           : tn_view_on(&on_host, tensor, tn_cpu());
    if (status == TN_OK) status = tn_reshape(NULL, flat, on_host, TN_INTS(tn_tensor_numel(tensor)));
    tn_tensor_release(on_host);
    return status;
}

static tn_status find_distance(Distance *distance, const tn_tensor *output,
                               const tn_tensor *truth) {
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(output));
    const bool as_reals = format->kind == TN_KIND_FLOAT || is_floating(tn_tensor_dtype(truth));
    const int64_t count = tn_tensor_numel(output);
    tn_tensor *flat_output = NULL, *flat_truth = NULL;
    tn_status status = flatten_on_host(&flat_output, output);
    if (status == TN_OK) status = flatten_on_host(&flat_truth, truth);
    for (int64_t start = 0; status == TN_OK && start < count; start += PART) {
        Part got, wanted;
        status = read_part(&got, flat_output, start, as_reals);
        if (status == TN_OK) status = read_part(&wanted, flat_truth, start, as_reals);
        for (int64_t i = 0; status == TN_OK && i < PART && start + i < count; i++)
            if (as_reals)
                add_real(distance, got.reals[i], wanted.reals[i], format);
            else
                distance->differs_in_kind |= got.integers[i] != wanted.integers[i];
    }
    tn_tensor_release(flat_output);
    tn_tensor_release(flat_truth);
    return status;
}

/* A difference in kind counts as 1: no digit is right. */
bool check_output(Harness *harness, Row *row, const tn_tensor *output, const tn_tensor *truth,
                  double epsilon) {
    Distance distance = {.differs_in_kind = tn_tensor_numel(output) != tn_tensor_numel(truth)};
    if (!distance.differs_in_kind && !went_well(harness, find_distance(&distance, output, truth)))
        return false;
    const double error = distance.differs_in_kind
                             ? 1
                             : fmin(1, relative_to(&distance.difference, &distance.truth).norm);
    const double coarsest = fmax(epsilon, epsilon_of(tn_tensor_dtype(output)));
    row->error = fmax(row->error, error);
    row->wrong |= error > sqrt(coarsest); /* more than half of the digits */
    return true;
}

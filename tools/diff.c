/* tenon diff */
#include "tools/options.h"
#include "tools/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum Measure { ABSOLUTE, RELATIVE, ULPS, MEASURE_COUNT } Measure;

typedef struct Side {
    const tn_tensor *tensor;
    tn_dtype dtype;
    Element *elements;
} Side;

/* On x86-64 a long double holds every int64 and every double. */
static long double value_at(const Side *side, int64_t i) {
    return is_floating(side->dtype) ? (long double)side->elements[i].real
                                    : (long double)side->elements[i].integer;
}

/* How many of the format's values lie between 0 and `x`. It has a fraction if `x` is finer. */
static long double steps_from_zero(long double x, const tn_dtype_info *format) {
    if (format->kind != TN_KIND_FLOAT) return x;
    const int lowest = ilogb(format->smallest_normal);
    const int exponent = fabsl(x) < (long double)format->smallest_normal ? lowest : ilogbl(x);
    return copysignl(
        scalbnl(scalbnl(fabsl(x), -exponent) + (exponent - lowest), format->mantissa_bits), x);
}

static const tn_dtype_info *coarser_format(tn_dtype a, tn_dtype b) {
    const tn_dtype_info *first = tn_dtype_describe(a), *second = tn_dtype_describe(b);
    return first->epsilon >= second->epsilon ? first : second;
}

static Label index_label(int64_t position, tn_ints shape) {
    int64_t *index = allocate(shape.count, sizeof *index);
    for (int d = shape.count - 1; d >= 0; position /= shape.values[d--])
        index[d] = position % shape.values[d];
    const Label label = list_label((tn_ints){index, shape.count});
    free(index);
    return label;
}

static void print_place(const Side *a, const Side *b, int64_t position) {
    printf(" at %s: %s and %s\n", index_label(position, tn_tensor_shape(a->tensor)).chars,
           element_label(a->elements[position], a->dtype).chars,
           element_label(b->elements[position], b->dtype).chars);
}

typedef struct Findings {
    int64_t differing, non_finite, first_non_finite;
    long double largest[MEASURE_COUNT];
    int64_t where[MEASURE_COUNT];
} Findings;

static Findings compare(const Side *a, const Side *b, const tn_dtype_info *format) {
    Findings findings = {0};
    const int64_t count = tn_tensor_numel(a->tensor);
    for (int64_t i = 0; i < count; i++) {
        const long double x = value_at(a, i), y = value_at(b, i);
        if (x == y || (isnan(x) && isnan(y))) continue;
        findings.differing++;
        if (!isfinite(x) || !isfinite(y)) {
            if (findings.non_finite++ == 0) findings.first_non_finite = i;
            continue;
        }
        const long double distances[MEASURE_COUNT] = {
            [ABSOLUTE] = fabsl(x - y),
            [RELATIVE] = fabsl(x - y) / fmaxl(fabsl(x), fabsl(y)),
            [ULPS] = fabsl(steps_from_zero(x, format) - steps_from_zero(y, format)),
        };
        for (int measure = 0; measure < MEASURE_COUNT; measure++) {
            if (distances[measure] <= findings.largest[measure]) continue;
            findings.largest[measure] = distances[measure];
            findings.where[measure] = i;
        }
    }
    return findings;
}

static void print_findings(const Findings *findings, const Side *a, const Side *b) {
    static const char *const titles[MEASURE_COUNT] = {"absolute", "relative", "ULP"};
    for (int measure = 0; findings->differing > findings->non_finite && measure < MEASURE_COUNT;
         measure++) {
        printf("  largest %-8s  %-12.*Lg", titles[measure], measure == ULPS ? 10 : 6,
               findings->largest[measure]);
        print_place(a, b, findings->where[measure]);
    }
    if (findings->non_finite == 0) return;
    printf("  %" PRId64 " with NaN or infinity, first", findings->non_finite);
    print_place(a, b, findings->first_non_finite);
}

static bool same_shape(tn_ints a, tn_ints b) {
    return a.count == b.count &&
           memcmp(a.values, b.values, (size_t)a.count * sizeof *a.values) == 0;
}

static bool tensors_differ(const char *name, const tn_tensor *first, const tn_tensor *second) {
    printf("%s: ", printable(name).chars);
    if (!same_shape(tn_tensor_shape(first), tn_tensor_shape(second))) {
        printf("the shapes differ: %s and %s\n", tensor_label(first).chars,
               tensor_label(second).chars);
        return true;
    }
    const Side a = {first, tn_tensor_dtype(first), read_elements(NULL, first)};
    const Side b = {second, tn_tensor_dtype(second), read_elements(NULL, second)};
    const tn_dtype_info *format = coarser_format(a.dtype, b.dtype);
    const Findings findings = compare(&a, &b, format);
    printf("%s", tensor_label(first).chars);
    if (a.dtype != b.dtype) printf(" and %s (ULPs of %s)", tn_dtype_name(b.dtype), format->name);
    printf(", %" PRId64 " of %" PRId64 " elements differ\n", findings.differing,
           tn_tensor_numel(first));
    print_findings(&findings, &a, &b);
    free(a.elements);
    free(b.elements);
    return findings.differing > 0 || a.dtype != b.dtype;
}

static bool report_unmatched(const tn_bundle *bundle, const char *path, const tn_bundle *other) {
    bool any = false;
    for (int i = 0; i < tn_bundle_count(bundle); i++) {
        if (has_entry(other, tn_bundle_name(bundle, i))) continue;
        printf("%s: only in %s\n", printable(tn_bundle_name(bundle, i)).chars,
               printable(path).chars);
        any = true;
    }
    return any;
}

int command_diff(const Options *options) {
    if (options->word_count != 2) die("diff needs two files, not %d", options->word_count);
    tn_bundle *a = open_tensors(options->words[0]), *b = open_tensors(options->words[1]);
    const bool lone_tensors =
        tn_bundle_count(a) == 1 && tn_bundle_count(b) == 1; /* whatever their names */
    bool differ = false;
    int uncompared = 0;
    for (int i = 0; i < tn_bundle_count(a); i++) {
        const char *name = tn_bundle_name(a, i),
                   *other = lone_tensors ? tn_bundle_name(b, 0) : name;
        if (!has_entry(b, other)) continue;
        if (tn_bundle_require(a, name) == TN_OK && tn_bundle_require(b, other) == TN_OK) {
            differ |= tensors_differ(name, tn_bundle_tensor(a, name), tn_bundle_tensor(b, other));
        } else {
            printf("%s: not compared: %s\n", printable(name).chars, tn_last_error());
            uncompared++;
        }
    }
    if (!lone_tensors) {
        differ |= report_unmatched(a, options->words[0], b);
        differ |= report_unmatched(b, options->words[1], a);
    }
    tn_bundle_release(a);
    tn_bundle_release(b);
    if (uncompared > 0) die("%d of the tensors could not be compared", uncompared);
    return differ ? EXIT_DIFFERENT : EXIT_SUCCESS;
}

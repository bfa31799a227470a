/* tenon diff */
#include "tools/explain/measures.h"
#include "tools/options.h"
#include "tools/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct HostTensor {
    const tn_tensor *tensor;
    tn_dtype dtype;
    Element *elements;
} HostTensor;

static long double value_at(const HostTensor *host, int64_t i) {
    if (host->dtype == TN_UINT64) return (long double)(uint64_t)host->elements[i].integer;
    return is_floating(host->dtype) ? (long double)host->elements[i].real
                                    : (long double)host->elements[i].integer;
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

static void print_place(const HostTensor *a, const HostTensor *b, int64_t position) {
    printf(" at %s: %s and %s\n", index_label(position, tn_tensor_shape(a->tensor)).chars,
           element_label(a->elements[position], a->dtype).chars,
           element_label(b->elements[position], b->dtype).chars);
}

typedef struct TensorDiff {
    Difference difference;
    Maximum relative, ulps;
} TensorDiff;

static TensorDiff compare(const HostTensor *a, const HostTensor *b, const tn_dtype_info *format) {
    TensorDiff diff = {0};
    const int64_t count = tn_tensor_numel(a->tensor);
    for (int64_t i = 0; i < count; i++) {
        const long double x = value_at(a, i), y = value_at(b, i);
        if (difference_add(&diff.difference, x, y) != PAIR_FINITE) continue;
        maximum_add(&diff.relative, relative_distance(x, y), i);
        maximum_add(&diff.ulps, ulps_between(x, y, format), i);
    }
    return diff;
}

static void print_maximum(const char *title, int digits, Maximum maximum, const HostTensor *a,
                          const HostTensor *b) {
    printf("  largest %-8s  %-12.*Lg", title, digits, maximum.value);
    print_place(a, b, maximum.index);
}

static void print_diff(const TensorDiff *diff, const HostTensor *a, const HostTensor *b) {
    const Difference *difference = &diff->difference;
    if (difference->norms.largest.value > 0) {
        print_maximum("absolute", 6, difference->norms.largest, a, b);
        print_maximum("relative", 6, diff->relative, a, b);
        print_maximum("ULP", 10, diff->ulps, a, b);
    }
    if (difference->non_finite == 0) return;
    printf("  %" PRId64 " with NaN or infinity, first", difference->non_finite);
    print_place(a, b, difference->first_non_finite);
}

static bool tensors_differ(const char *name, const tn_tensor *first, const tn_tensor *second) {
    printf("%s: ", printable(name).chars);
    if (!equal_shapes(tn_tensor_shape(first), tn_tensor_shape(second))) {
        printf("the shapes differ: %s and %s\n", tensor_label(first).chars,
               tensor_label(second).chars);
        return true;
    }
    const HostTensor a = {first, tn_tensor_dtype(first), read_elements(NULL, first)};
    const HostTensor b = {second, tn_tensor_dtype(second), read_elements(NULL, second)};
    const tn_dtype_info *format = coarser_format(a.dtype, b.dtype);
    const TensorDiff diff = compare(&a, &b, format);
    const int64_t differing = diff.difference.differing - diff.difference.zeros; /* -0 equals 0 */
    printf("%s", tensor_label(first).chars);
    if (a.dtype != b.dtype) printf(" and %s (ULPs of %s)", tn_dtype_name(b.dtype), format->name);
    printf(", %" PRId64 " of %" PRId64 " elements differ\n", differing, tn_tensor_numel(first));
    print_diff(&diff, &a, &b);
    free(a.elements);
    free(b.elements);
    return differing > 0 || a.dtype != b.dtype;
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

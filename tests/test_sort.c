/* Sorting and selection, and histc, cumprod, triu, linspace, any and all. */
#include "tests/harness.h"

static const double NOT_A_NUMBER = (double)NAN, INFINITE = (double)INFINITY;

START_TEST(sorts_put_nan_last_and_keep_equal_elements_in_order) {
    const tn_tensor *x = VECTOR(dtypes[_i], NOT_A_NUMBER, 0, -INFINITE, -0.0, 2, -NOT_A_NUMBER, 2);
    tn_tensor **values = slot(), **indices = slot();
    OK(tn_sort(context, values, indices, x, 0, false, false));
    HOLDS(*indices, 2, 1, 3, 4, 6, 0, 5);
    ck_assert(signbit(values_of(*values)[2]) && isnan(values_of(*values)[5]));
    OK(tn_argsort(context, indices, x, -1, true, false));
    HOLDS(*indices, 0, 5, 4, 6, 1, 3, 2);

    tn_tensor **value = slot(), **index = slot();
    OK(tn_kthvalue(context, value, index, x, 3, 0, false));
    HOLDS(*index, 3);
    OK(tn_median_dim(context, value, index, x, 0, false));
    HOLDS(*index, 0);
    OK(tn_min(context, value, index, VECTOR(dtypes[_i], 1, -0.0, 0), 0, false));
    HOLDS(*index, 1);
    ck_assert(signbit(*values_of(*value)));
    OK(tn_median(context, value, VECTOR(dtypes[_i], 4, 1, 3, 2)));
    HOLDS(*value, 2);
    OK(tn_median(context, value, guarded(TN_INTS(0), dtypes[_i], DENSE)));
    ck_assert(isnan(*values_of(*value)));
}
END_TEST

static const double *ranked_row;
static bool ranks_downwards;

static int by_value_then_index(const void *a, const void *b) {
    const int64_t i = *(const int64_t *)a, j = *(const int64_t *)b;
    const double x = ranked_row[i], y = ranked_row[j];
    const int order = isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
    return order ? (ranks_downwards ? -order : order) : (i > j) - (i < j);
}

/* Each row's indices in stable order, by the C library. `exact` would not do as the judge, since it
 * borrows the CPU's kernel. */
static int64_t *true_order(const double *x, int64_t rows, int64_t length, bool descending) {
    int64_t *order = zeroed(rows * length, sizeof *order);
    for (int64_t i = 0; i < rows * length; i++)
        order[i] = i % length;
    ranks_downwards = descending;
    for (int64_t row = 0; row < rows; row++) {
        ranked_row = x + row * length;
        qsort(order + row * length, (size_t)length, sizeof *order, by_value_then_index);
    }
    return order;
}

/* The results must be each row's ranks from `first` on. */
static void check_ranks(const tn_tensor *values, const tn_tensor *indices, const double *x,
                        const int64_t *order, int64_t length, int64_t first) {
    const double *found = values_of(values), *named = values_of(indices);
    const int64_t count = tn_tensor_shape(indices).values[1];
    for (int64_t i = 0; i < tn_tensor_numel(indices); i++) {
        const int64_t start = i / count * length, index = order[start + first + i % count];
        const double value = x[start + index];
        if (named[i] != (double)index || (isnan(value) ? !isnan(found[i]) : found[i] != value))
            ck_abort_msg("result %ld of rows of %ld is %g at %g, not %g at %ld", i, length,
                         found[i], named[i], value, index);
    }
}

/* On either side of the lengths at which a kernel changes its method. */
static const int64_t lengths[] = {1, 31, 49, 128, 129, 1025, 4097, 8193, 33000};

START_TEST(every_length_is_ranked_stably) {
    const int64_t length = lengths[_i], rows = 2;
    static const tn_dtype tried[] = {TN_BFLOAT16, TN_FLOAT32, TN_FLOAT64, TN_INT8, TN_INT64};
    for (int d = 0; d < COUNT_OF(tried); d++) {
        const bool is_float = tn_dtype_describe(tried[d])->kind == TN_KIND_FLOAT, falls = d % 2;
        double *x = values_of(random_tensor(TN_INTS(rows, length), TN_FLOAT32, DENSE, -100, 100));
        for (int64_t i = 0; i < rows * length; i++)
            x[i] = is_float && i >= length && i % 7 == 3 ? NOT_A_NUMBER
                   : is_float && i % 2                   ? x[i] * (1 + 0x1p-40)
                                                         : trunc(x[i]);
        const tn_tensor *input = tensor_of(TN_INTS(rows, length), tried[d], x);
        x = values_of(input);
        int64_t *order = true_order(x, rows, length, falls);
        tn_tensor **values = slot(), **indices = slot();
        OK(tn_sort(context, values, indices, input, 1, falls, false));
        check_ranks(*values, *indices, x, order, length, 0);
        for (int64_t k = 1; k <= length; k = 7 * k + 2) {
            OK(tn_topk(context, values = slot(), indices = slot(), input, k, 1, falls, false));
            check_ranks(*values, *indices, x, order, length, 0);
        }

        if (falls) order = true_order(x, rows, length, false);
        OK(tn_kthvalue(context, values = slot(), indices = slot(), input, length - length / 9, 1,
                       true));
        check_ranks(*values, *indices, x, order, length, length - length / 9 - 1);
        for (int64_t i = 2 * length - 1; i >= length; i--)
            if (isnan(x[i])) order[length + (length - 1) / 2] = i - length;
        OK(tn_median_dim(context, values, indices, input, 1, true));
        check_ranks(*values, *indices, x, order, length, (length - 1) / 2);
        release_kept();
    }
}
END_TEST

START_TEST(a_sort_keeps_its_inputs_layout) {
    tn_tensor *x = filled(guarded(TN_INTS(2, 3), TN_INT32, REVERSED), (double[]){3, 1, 2, 0, 5, 2});
    tn_tensor **values = slot(), **indices = slot();
    OK(tn_sort(context, values, indices, x, 1, false, true));
    HOLDS(*values, 1, 2, 3, 0, 2, 5);
    SAME_INTS(tn_tensor_strides(*indices), 1, 2);
    OK(tn_max(context, values = slot(), indices = slot(), x, 0, true));
    HOLDS(*values, 3, 5, 2);
    HOLDS(*indices, 0, 1, 0);
}
END_TEST

START_TEST(counts_products_and_masks_have_known_values) {
    const tn_tensor *x = tensor_of(TN_INTS(2, 3), TN_FLOAT32, (double[]){1, 2, 4, 0, 3, -1});
    tn_tensor **y;
    OK(tn_histc(context, y = slot(), x, 5, 0, 0));
    HOLDS(*y, 1, 1, 1, 1, 2);
    OK(tn_histc(context, y = slot(), VECTOR(TN_FLOAT32, NOT_A_NUMBER, 9, 1, 3), 2, 1, 3));
    HOLDS(*y, 1, 1);
    OK(tn_histc(context, y = slot(), VECTOR(TN_INT32, 7, 7), 3, 0, 0));
    HOLDS(*y, 0, 2, 0);
    OK(tn_histc(context, y = slot(), x, 5000, -1, 4999));
    ck_assert(values_of(*y)[5] == 1 && values_of(*y)[6] == 0);
    OK(tn_cumprod(context, y = slot(), x, 1, TN_NO_DTYPE));
    HOLDS(*y, 1, 2, 8, 0, 0, 0);
    OK(tn_triu(context, y, x, 1));
    HOLDS(*y, 0, 2, 4, 0, 0, -1);
    OK(tn_triu(context, y, x, INT64_MIN));
    HOLDS(*y, 1, 2, 4, 0, 3, -1);
    OK(tn_all(context, y = slot(), x, TN_INTS(1), false));
    HOLDS(*y, 1, 0);
    OK(tn_any(context, y, guarded(TN_INTS(2, 0), TN_FLOAT32, DENSE), TN_INTS(1), false));
    HOLDS(*y, 0, 0);
    OK(tn_linspace(context, y = slot(), 0, 1, 4, TN_NO_DTYPE, device));
    HOLDS(*y, 0, (double)(1.0F / 3), (double)(2.0F / 3), 1);
    OK(tn_linspace(context, y = slot(), 10.9, 0, 4, TN_INT32, device));
    HOLDS(*y, 10, 6, 3, 0);
}
END_TEST

/* Long enough for a GPU to cut into segments, and made of powers of two, so that nothing rounds. */
START_TEST(long_products_carry_on) {
    enum { LENGTH = 9000 };
    const int64_t width = _i ? 3 : 1, count = LENGTH * width;
    double *factors = zeroed(count, sizeof *factors);
    for (int64_t i = 0; i < count; i++)
        factors[i] = i / width % 5 == 0 ? -4 : i / width % 5 < 3 ? 0.5 : 1;
    tn_tensor **y = slot();
    OK(tn_cumprod(context, y, tensor_of(TN_INTS(LENGTH, width), TN_FLOAT32, factors), 0,
                  TN_NO_DTYPE));
    for (int64_t i = width; i < count; i++)
        factors[i] *= factors[i - width];
    check_holds(*y, factors, (int)count, __FILE__, __LINE__);
}
END_TEST

START_TEST(bad_arguments_are_refused) {
    const tn_tensor *x = VECTOR(TN_FLOAT32, 1, INFINITE), *flags = VECTOR(TN_BOOL, 1, 0),
                    *empty = guarded(TN_INTS(0, 2), TN_FLOAT32, DENSE);
    FAILS(tn_topk(context, slot(), slot(), x, 3, 0, true, true), TN_ERROR_ARGUMENT,
          "cannot take 3");
    FAILS(tn_topk(context, slot(), slot(), flags, 1, 0, true, true), TN_ERROR_DTYPE, "bool");
    FAILS(tn_sort(context, slot(), NULL, x, 0, true, true), TN_ERROR_ARGUMENT, "NULL");
    FAILS(tn_kthvalue(context, slot(), slot(), x, 0, 0, false), TN_ERROR_ARGUMENT, "from 1 to 2");
    FAILS(tn_max(context, slot(), slot(), empty, 0, false), TN_ERROR_SHAPE, "empty dim 0");
    FAILS(tn_histc(context, slot(), x, 0, 0, 1), TN_ERROR_ARGUMENT, "'bins'");
    FAILS(tn_histc(context, slot(), x, 2, 0, 0), TN_ERROR_ARGUMENT, "finite range");
    FAILS(tn_histc(context, slot(), x, 2, 1, 0), TN_ERROR_ARGUMENT, "finite range");
    FAILS(tn_linspace(context, slot(), 0, 1, -1, TN_FLOAT32, device), TN_ERROR_ARGUMENT, "'steps'");
    FAILS(tn_linspace(context, slot(), 0, 300, 2, TN_UINT8, device), TN_ERROR_ARGUMENT, "beyond");
}
END_TEST

void add_sort_tests(TCase *tests) {
    tcase_add_loop_test(tests, sorts_put_nan_last_and_keep_equal_elements_in_order, 0,
                        FLOAT_DTYPES);
    tcase_add_loop_test(tests, every_length_is_ranked_stably, 0, COUNT_OF(lengths));
    tcase_add_test(tests, a_sort_keeps_its_inputs_layout);
    tcase_add_test(tests, counts_products_and_masks_have_known_values);
    tcase_add_loop_test(tests, long_products_carry_on, 0, 2);
    tcase_add_test(tests, bad_arguments_are_refused);
}

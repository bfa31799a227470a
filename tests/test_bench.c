/* tenon bench. No test asserts a speed. */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

START_TEST(bench_reports_a_rate_for_its_time) {
    const char *row = strstr(shell(0, "tenon bench sum --shape 100,250 --dtype float32 --csv"),
                             "sum,dim=1,float32,100x250,contiguous,reduce_along,float64,ieee,");
    ck_assert_ptr_nonnull(row);
    char *rest;
    const double seconds = strtod(strstr(row, "ieee,") + strlen("ieee,"), &rest),
                 rate = strtod(rest + 1, NULL);
    ck_assert_double_eq_tol(seconds * rate * 1e9, sizeof(float) * 100 * 250, 2);
}
END_TEST

START_TEST(a_mistake_is_explained) {
    says(2, "tenon bench sum --shape 3,,4", "expected a shape");
    says(2, "tenon bench tril", "no workload for tril");
}
END_TEST

void add_bench_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_directory, NULL);
    tcase_add_test(tests, bench_reports_a_rate_for_its_time);
    tcase_add_test(tests, a_mistake_is_explained);
}

/* tenon demo: each must show the effect that it is about. */
#include "tests/harness.h"
#include "tests/shell.h"

#include <stdio.h>

/* On the CPU's backend any GPU is hidden, so that the simulator runs. */
static const char *demo_with(const char *variables, const char *name) {
    char script[256];
    snprintf(script, sizeof script, "%s %s \"$TENON_COMMAND\" demo %s",
             on_gpu() ? "" : "CUDA_VISIBLE_DEVICES=", variables, name);
    const char *output = shell(0, script);
    ck_assert_msg(strstr(output, on_gpu() ? "GPU: cuda" : "GPU: sim:h100"), "%.1000s", output);
    return output;
}

static const char *demo(const char *name) {
    return demo_with("", name);
}

static const char *after(const char *output, const char *words) {
    const char *at = strstr(output, words);
    ck_assert_msg(at, "no '%s' in\n%.1500s", words, output);
    return at + strlen(words);
}

/* Counts from 0, and skips the words that are not numbers. */
static double number_after(const char *output, const char *words, int index) {
    for (const char *at = after(output, words); *at; at += strcspn(at, " \n")) {
        at += strspn(at, " \n");
        char *end;
        const double value = strtod(at, &end);
        if (end > at && index-- == 0) return value;
    }
    ck_abort_msg("no number after '%s'", words);
    return 0;
}

static const char *gpu_row(void) {
    return on_gpu() ? "\n  cuda" : "\n  sim:h100";
}

START_TEST(a_missing_or_wrong_name_gets_the_list) {
    says(0, "tenon demo", "\n  reduced-reduction ");
    says(2, "tenon demo batch_norm", "unknown demo 'batch_norm'");
    says(2, "tenon demo batch_norm", "\n  batchnorm ");
    says(2, "tenon demo half x87", "takes one name");
}
END_TEST

START_TEST(intermediates_differ_alike_on_both_devices) {
    const char *output = demo("intermediate");
    const char *const rows[] = {"\n  cpu", gpu_row()};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        const char *values = strchr(after(output, rows[i]), ' ');
        ck_assert(number_after(values, "", 0) == -3280.65136719);
        ck_assert(number_after(values, "", 1) == -3280.65161133);
        ck_assert(number_after(values, "", 2) == 0.00024414);
    }
    after(output, "the same on CPU and GPU");
}
END_TEST

START_TEST(literals_change_the_bits_on_both_devices) {
    const char *output = demo("literal");
    ck_assert_double_gt(number_after(output, "other bits for", 0), 50);
    const char *const rows[] = {"  3.4, 1.2, 0.7 ", "  3.4f, 1.2f, 0.7f "};
    for (int i = 0; i < COUNT_OF(rows); i++) {
        ck_assert_double_eq(number_after(output, rows[i], 1), 0);
        ck_assert_double_gt(number_after(output, rows[i], 2), 0);
    }
    if (!has_nvcc()) return;
    ck_assert_double_eq(number_after(output, "nvcc makes", 0), 6);
    ck_assert_double_eq(number_after(output, "nvcc makes", 1), 0);
}
END_TEST

START_TEST(a_serial_float_sum_drifts_and_a_tree_does_not) {
    const char *output = demo("batchnorm");
    const double in_double = number_after(output, "a serial sum in double", 0);
    ck_assert_double_lt(in_double, 1e-5);
    ck_assert_double_gt(number_after(output, "were it in float", 0), 10 * in_double);
    ck_assert_double_lt(number_after(output, "a tree in float", 0), 4 * in_double);
    const double channels_last = number_after(output, "channels last: a serial", 0);
    ck_assert_double_gt(channels_last, 10 * in_double);
    ck_assert_double_ne(number_after(output, "such sums", 0), channels_last);
}
END_TEST

START_TEST(only_the_convolution_takes_tf32_unasked) {
    const char *output = demo("tf32");
    ck_assert_double_lt(number_after(output, "matmul, by default", 0), 1e-6);
    ck_assert_double_lt(number_after(output, "TF32 forbidden", 0), 1e-6);
    if (on_gpu()) return; /* its libraries are free to decline */
    ck_assert_double_gt(number_after(output, "TF32 allowed", 0), 1e-4);
    ck_assert_double_gt(number_after(output, "conv2d, by default", 0), 1e-4);
    after(output, "times the matmul's error");
}
END_TEST

START_TEST(rounded_partial_sums_add_error) {
    const char *output = demo("reduced-reduction");
    const double wide = number_after(output, "kept in float32", 0);
    ck_assert_double_lt(wide, 0x1p-11);
    ck_assert_double_gt(number_after(output, "rounded to float16", 0), 1.2 * wide);
}
END_TEST

START_TEST(halves_agree_and_pairs_halve_the_instructions) {
    const char *output = demo("half");
    const bool is_arm = strstr(output, "an Arm processor");
    const char *const rows[] = {is_arm ? "  _Float16, in hardware" : "  _Float16, in software",
                                "  F16C, 8 at a time"};
    for (int i = 0; i < (is_arm ? 1 : COUNT_OF(rows)); i++) {
        const char *row = after(output, rows[i]);
        if (strncmp(row + strspn(row, " "), "not ", 4) == 0) continue;
        ck_assert_double_gt(number_after(row, "", 0), 0);
        ck_assert_double_eq(number_after(row, "", 1), 0);
    }
    if (!has_nvcc()) return;
    ck_assert_double_eq(number_after(output, "\n  __half ", 0), 8);
    ck_assert_double_eq(number_after(output, "\n  __half2 ", 0), 4);
}
END_TEST

START_TEST(doubles_take_more_registers) {
    const char *output = demo("fp64");
    after(output, on_gpu() ? "on this GPU:" : "needs a real GPU");
    ck_assert_double_gt(number_after(output, "\n  float64 ", 0), 0);
    if (!has_nvcc()) return;
    ck_assert_double_ge(number_after(output, "float32 tile", 0), 36);
    ck_assert_double_ge(number_after(output, "float64 tile", 0), 72);
    ck_assert_double_lt(number_after(output, "float64 tile", 2),
                        number_after(output, "float32 tile", 2));
}
END_TEST

START_TEST(the_x87_keeps_more_and_rounds_twice) {
    const char *output = demo("x87");
    const struct {
        const char *sum;
        double in_double, extended;
    } sums[] = {{"1e16 + 1", 0, 1}, {"1e308 +", INFINITY, 1e308}, {"1 + (", 1 + 0x1p-52, 1}};
    for (int i = 0; i < COUNT_OF(sums); i++) {
        const char *on_cpu = after(after(output, sums[i].sum), "float64");
        ck_assert(number_after(on_cpu, "", 0) == sums[i].in_double);
        ck_assert(number_after(on_cpu, "float64", 0) == sums[i].in_double);
        ck_assert(number_after(on_cpu, "float80", 0) == sums[i].extended);
    }
    after(output, "is wrong: it rounds twice");
}
END_TEST

START_TEST(autocast_overflows_only_on_the_cpu) {
    const char *output = demo("autocast");
    ck_assert_double_lt(number_after(after(output, "sum(y)"), "float16    overflow   float32", 0),
                        1e-4);
    ck_assert_double_eq(number_after(output, "differs for", 0), 3);
}
END_TEST

START_TEST(all_run_without_nvcc_and_say_what_is_missing) {
    const char *output = demo_with("CUDACXX=/absent/nvcc", "all");
    after(output, "Registers and occupancy need nvcc, which was not found.");
    for (int i = 0; i < 11; i++)
        output = after(output, "== ");
}
END_TEST

START_TEST(fast_float8_accumulation_loses_more_as_k_grows) {
    const char *output = demo("fp8");
    if (on_gpu() && strstr(output, "costs little here")) return; /* as on a B200 */
    const double short_sum = number_after(output, "K = 128, use_fast_accum", 0),
                 long_sum = number_after(output, "K = 8192, use_fast_accum", 0);
    ck_assert(short_sum > 1e-5 && long_sum > 20 * short_sum);
    ck_assert(number_after(output, "and has", 0) > 10);
}
END_TEST

START_TEST(a_models_logits_depend_on_the_batch_unless_portable) {
    const char *output = demo("model");
    ck_assert_double_gt(number_after(output, "the GPU and the CPU", 0), 50);
    ck_assert_double_lt(number_after(output, "the GPU and the CPU", 1), 1e-5);
    ck_assert_double_eq(number_after(output, "the GPU in a batch", 1), 0);
    if (!on_gpu()) ck_assert_double_gt(number_after(output, "in a batch of 8", 0), 50);
}
END_TEST

void add_demo_tests(TCase *tests) {
    tcase_add_test(tests, a_models_logits_depend_on_the_batch_unless_portable);
    tcase_add_test(tests, fast_float8_accumulation_loses_more_as_k_grows);
    tcase_add_test(tests, a_missing_or_wrong_name_gets_the_list);
    tcase_add_test(tests, intermediates_differ_alike_on_both_devices);
    tcase_add_test(tests, literals_change_the_bits_on_both_devices);
    tcase_add_test(tests, a_serial_float_sum_drifts_and_a_tree_does_not);
    tcase_add_test(tests, only_the_convolution_takes_tf32_unasked);
    tcase_add_test(tests, rounded_partial_sums_add_error);
    tcase_add_test(tests, halves_agree_and_pairs_halve_the_instructions);
    tcase_add_test(tests, doubles_take_more_registers);
    tcase_add_test(tests, the_x87_keeps_more_and_rounds_twice);
    tcase_add_test(tests, autocast_overflows_only_on_the_cpu);
    tcase_add_test(tests, all_run_without_nvcc_and_say_what_is_missing);
}

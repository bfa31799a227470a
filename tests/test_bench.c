/* tenon bench. No test asserts a speed. */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

#include <jansson.h>
#include <stdio.h>

#define QUICKLY "tenon bench --time 0 --cache warm "
#define SAMPLE "'" SAMPLES_DIRECTORY "/run1.json'"

static json_t *saved;

static void forget_saved(void) {
    json_decref(saved);
    saved = NULL;
}

/* The rows that `script` leaves in run.json. */
static const json_t *rows_after(int status, const char *script) {
    shell(status, script);
    forget_saved();
    saved = json_load_file("run.json", 0, NULL);
    ck_assert_ptr_nonnull(saved);
    return json_object_get(saved, "rows");
}

static const char *text_of(const json_t *rows, size_t row, const char *key) {
    const char *text = json_string_value(json_object_get(json_array_get(rows, row), key));
    ck_assert_ptr_nonnull(text);
    return text;
}

static double number_of(const json_t *rows, size_t row, const char *key) {
    const json_t *number = json_object_get(json_array_get(rows, row), key);
    ck_assert_msg(json_is_number(number), "row %zu has no number '%s'", row, key);
    return json_number_value(number);
}

static size_t row_of(const json_t *rows, const char *op) {
    size_t row = 0;
    while (row < json_array_size(rows) && strcmp(text_of(rows, row, "subject"), op) != 0)
        row++;
    ck_assert_msg(row < json_array_size(rows), "%s has no row", op);
    return row;
}

START_TEST(every_op_is_timed_checked_and_counted) {
    const json_t *rows = rows_after(
        0, QUICKLY "--shape 2x32x3x4 --shape 5x6x7 --shape 5x6 --shape 9 --reference float64 "
                   "-o run.json >table 2>refusals");
    shell(0, "cp run.json RUN.JSON; tenon bench RUN.JSON >table");
    for (int i = 0; tn_op_at(i); i++)
        ck_assert_double_le(number_of(rows, row_of(rows, tn_op_at(i)->name), "error"), 1e-6);
    const double input = 2 * 32 * 3 * 4;
    ck_assert_double_eq(number_of(rows, row_of(rows, "add"), "bytes"), 3 * 4 * input);
    ck_assert_double_eq(number_of(rows, row_of(rows, "sum"), "bytes"), 4 * (input + input / 4));
    ck_assert_double_eq(number_of(rows, row_of(rows, "batch_norm"), "bytes"),
                        4 * (3 * input + 6 * 32));
    ck_assert_double_eq(number_of(rows, row_of(rows, "linear"), "flops"), 2 * 5 * 6 * 7);
    ck_assert_double_eq(number_of(rows, row_of(rows, "conv2d"), "flops"), 2 * input * 32 * 3 * 3);
}
END_TEST

START_TEST(lists_combine_and_errors_follow_the_arithmetic) {
    const json_t *rows =
        rows_after(0, "tenon bench matmul --shape 8x300x8 --dtype float64,fp32,bf16 --time 0 "
                      "--layout transposed --set accumulator=float64,float32 -o run.json");
    ck_assert_uint_eq(json_array_size(rows), 6);
    ck_assert_str_eq(text_of(rows, 3, "dtype"), "float32");
    ck_assert_str_eq(text_of(rows, 3, "settings"), "accumulator=float32");
    ck_assert_str_eq(text_of(rows, 3, "accumulator"), "float32");
    ck_assert_str_eq(text_of(rows, 3, "layout"), "transposed");
    ck_assert_str_eq(text_of(rows, 3, "reference"), "exact");
    ck_assert_str_eq(text_of(rows, 3, "cache"), "cold");
    ck_assert_double_ge(number_of(rows, 3, "samples"), 5);
    const size_t by_error[] = {0, 2, 3, 4};
    for (int i = 1; i < COUNT_OF(by_error); i++)
        ck_assert_double_lt(2 * number_of(rows, by_error[i - 1], "error"),
                            number_of(rows, by_error[i], "error"));
    ck_assert_double_gt(number_of(rows, 0, "error"), 0);
    ck_assert_double_le(number_of(rows, 4, "error"), 0x1p-8);
}
END_TEST

START_TEST(arguments_may_be_shapes_and_devices_simulated) {
    const json_t *rows =
        rows_after(0, QUICKLY "conv2d input=1x3x8x8 weight=4x3x5x5 bias=4 stride=2 padding=0 "
                              "--device cpu,sim:h100 --layout channels_last -o run.json");
    ck_assert_str_eq(text_of(rows, 0, "shape"), "1x3x8x8");
    ck_assert_str_eq(text_of(rows, 0, "layout"), "channels_last");
    ck_assert_double_eq(number_of(rows, 0, "flops"), 2 * (4 * 2 * 2) * (3 * 5 * 5));
    ck_assert_str_eq(text_of(rows, 0, "fidelity"), "");
    ck_assert_str_eq(text_of(rows, 1, "device"), "sim:h100");
    ck_assert_str_ne(text_of(rows, 1, "fidelity"), "");
}
END_TEST

START_TEST(an_argument_takes_a_list_unless_it_is_one) {
    const json_t *rows = rows_after(0, QUICKLY "sum softmax dim=0,1 --shape 2,3,4 -o run.json");
    ck_assert_uint_eq(json_array_size(rows), 3);
    ck_assert_double_eq(number_of(rows, 0, "bytes"), 4 * (24 + 4));
    ck_assert_str_eq(text_of(rows, 2, "arguments"), "dim=1");
    rows = rows_after(0, "tenon run neg 'input=[1,2,3]' -o a,b.npy; " QUICKLY
                         "sum input=a,b.npy 'dim=[0],[-1]' keepdim=true,false -o run.json");
    ck_assert_uint_eq(json_array_size(rows), 4);
    ck_assert_str_eq(text_of(rows, 3, "arguments"), "input=a,b.npy dim=[-1] keepdim=false");
}
END_TEST

START_TEST(a_list_in_a_shape_is_understood_or_refused) {
    const json_t *rows = rows_after(0, QUICKLY "linear --shape 1,8,64x5x6,7 -o run.json");
    ck_assert_uint_eq(json_array_size(rows), 6);
    ck_assert_str_eq(text_of(rows, 0, "shape"), "1x5x6");
    ck_assert_str_eq(text_of(rows, 3, "shape"), "8x5x7");
    ck_assert_str_eq(text_of(rows, 5, "shape"), "64x5x7");
    says(2, "tenon bench softmax --shape 1,8,64x576x1536", "once for each shape");
    says(2, "tenon bench matmul --shape 2x3x4,5x6x7", "must be MxKxN");
    says(2, "tenon bench matmul --shape 2,x3x4", "expected a shape");
}
END_TEST

START_TEST(a_case_is_timed_in_any_dtype) {
    const json_t *rows =
        rows_after(0, "cp '" SAMPLES_DIRECTORY "/case1.safetensors' c.safetensors; " QUICKLY
                      "c.safetensors --dtype float64,float16 -o run.json");
    ck_assert_str_eq(text_of(rows, 1, "subject"), "c.safetensors");
    ck_assert_double_eq(number_of(rows, 0, "bytes"), 4 * number_of(rows, 1, "bytes"));
    says(0, "tenon bench run.json --baseline run.json", "cannot be compared"); /* with no time */
}
END_TEST

START_TEST(a_wrong_result_is_called_so) {
    const json_t *rows =
        rows_after(1, QUICKLY "cumsum input=[1e8,1,-1e8,-1] dim=0 --layout strided "
                              "--set accumulator=float64,float16 -o run.json");
    ck_assert(json_is_false(json_object_get(json_array_get(rows, 0), "wrong")));
    ck_assert(json_is_true(json_object_get(json_array_get(rows, 1), "wrong")));
    ck_assert_double_eq(number_of(rows, 1, "error"), 1);
    says(1, "tenon bench run.json", "WRONG");
}
END_TEST

START_TEST(what_rounding_must_give_is_not_wrong) {
    const json_t *rows = rows_after(0, QUICKLY "exp input=[nan,inf,-inf,100,-200,0] -o run.json");
    ck_assert_double_le(number_of(rows, 0, "error"), 1e-80);
}
END_TEST

START_TEST(a_refused_row_leaves_the_others) {
    const char *output = shell(2, QUICKLY "mean --shape 3 --dtype int32,float32 --reference none");
    ck_assert_ptr_nonnull(strstr(output, "a row is left out: mean"));
    ck_assert_ptr_nonnull(strstr(output, "not checked"));
}
END_TEST

START_TEST(the_first_format_of_saved_runs_opens) {
    const json_t *rows = rows_after(0, "tenon bench " SAMPLE " --json >run.json");
    ck_assert_uint_eq(json_array_size(rows), 4);
    ck_assert_double_eq_tol(number_of(rows, 0, "share"),
                            number_of(rows, 0, "flops") / number_of(rows, 0, "seconds") /
                                number_of(rows, 0, "peak_rate"),
                            1e-8);
    ck_assert_double_eq_tol(number_of(rows, 2, "share"),
                            number_of(rows, 2, "bytes") / number_of(rows, 2, "seconds") /
                                number_of(rows, 2, "copy_rate"),
                            1e-8);
    shell(0, "tenon bench run.json --json | cmp - run.json");
    says(0, "tenon bench " SAMPLE, "softmax dim=-1  256x256 ");
    says(0, "tenon bench " SAMPLE " --csv", "\nsoftmax,dim=-1,256x256,contiguous,float32,cpu,");
    says(0, "{ printf '\\357\\273\\277'; cat " SAMPLE "; } >marked.json; tenon bench marked.json",
         "matmul");
}
END_TEST

START_TEST(the_first_format_loses_nothing) {
    const json_t *rows = rows_after(0, "tenon bench " SAMPLE " --json >run.json");
    json_t *old = json_load_file(SAMPLES_DIRECTORY "/run1.json", 0, NULL), *row, *value;
    size_t r;
    const char *key;
    json_array_foreach(json_object_get(old, "rows"), r, row) {
        json_object_foreach (row, key, value) {
            if (strcmp(key, "share") == 0) continue; /* which is derived from rounded figures */
            ck_assert_msg(json_equal(value, json_object_get(json_array_get(rows, r), key)),
                          "'%s' of row %zu has changed", key, r);
        }
    }
    ck_assert(json_equal(json_object_get(old, "date"), json_object_get(saved, "date")));
    json_decref(old);
    says(0, "tenon bench " SAMPLE " --csv",
         ",wrong,baseline_seconds,baseline_spread,baseline_error,");
    shell(0, "tenon bench " SAMPLE " --html page.html");
    says(0, "cat page.html", ">float64 peak, 45.2 GFLOP/s<");
    says(0, "cat page.html", ">float32 peak, 90.4 GFLOP/s<");
    says(0, "cat page.html", ">copy, 19.3 GB/s<");
}
END_TEST

/* Saves the sample as edited.json, with one value of one row replaced. */
static void edit_sample(size_t row, const char *key, json_t *value) {
    json_t *run = json_load_file(SAMPLES_DIRECTORY "/run1.json", 0, NULL);
    json_object_set_new(json_array_get(json_object_get(run, "rows"), row), key, value);
    ck_assert_int_eq(json_dump_file(run, "edited.json", 0), 0);
    json_decref(run);
}

START_TEST(an_imitation_is_not_taken_for_pytorch) {
    shell(1, "tenon bench " SAMPLE " | grep imitation");
    edit_sample(2, "settings", json_string("profile=torch"));
    says(0, "tenon bench edited.json | grep profile=torch", "Tenon's imitation of PyTorch");
    says(2, "tenon bench sum --device cpu,torch:cpu", "the Python package");
    says(2, "tenon bench sum --device torch", "torch:cpu, torch:cuda");
}
END_TEST

START_TEST(two_runs_are_compared) {
    const json_t *rows = rows_after(0, "cp " SAMPLE " run.json");
    edit_sample(1, "seconds", json_real(16 * number_of(rows, 1, "seconds")));
    const char *output = shell(0, "tenon bench run.json --baseline edited.json");
    ck_assert_ptr_nonnull(strstr(output, "16.00x"));
    ck_assert_ptr_nonnull(strstr(output, "faster"));
    ck_assert_ptr_nonnull(strstr(output, "4 of 4, with a geometric mean speed-up of 2.00x"));
    says(0, "tenon bench edited.json --baseline run.json", "slower");
    edit_sample(1, "shape", json_string("7"));
    says(0, "tenon bench run.json --baseline edited.json", "only in the baseline: 1");
    edit_sample(1, "device", json_string("cuda:0"));
    says(0, "tenon bench run.json --baseline edited.json", "4 of 4");
}
END_TEST

/* A row's times on both clocks, in units of a steady run's. */
typedef struct Pace {
    double call, gauges, cpu_call, cpu_gauges;
} Pace;

static void put_range(json_t *row, const char *name, double seconds) {
    char key[64];
    snprintf(key, sizeof key, "%s_low", name);
    json_object_set_new(row, key, json_real(0.98 * seconds));
    snprintf(key, sizeof key, "%s_median", name);
    json_object_set_new(row, key, json_real(seconds));
}

static void save_at_pace(const char *path, Pace pace) {
    json_t *run = json_load_file(SAMPLES_DIRECTORY "/run1.json", 0, NULL);
    json_t *row = json_array_get(json_object_get(run, "rows"), 0);
    json_object_set_new(row, "seconds", json_real(pace.call));
    put_range(row, "turn", pace.call);
    put_range(row, "memory_gauge", pace.gauges);
    put_range(row, "arithmetic_gauge", pace.gauges);
    put_range(row, "cpu_turn", pace.cpu_call);
    put_range(row, "cpu_memory_gauge", pace.cpu_gauges);
    put_range(row, "cpu_arithmetic_gauge", pace.cpu_gauges);
    ck_assert_int_eq(json_dump_file(run, path, 0), 0);
    json_decref(run);
}

static const char *change_in(const char *script) {
    return text_of(rows_after(0, script), 0, "change");
}

START_TEST(only_a_change_that_the_machine_does_not_explain_is_reported) {
    static const char unknown[] = "cannot be compared";
    static const struct {
        Pace pace;
        const char *change, *reversed;
    } trials[] = {
        {{1.05, 1, 1.05, 1}, "unchanged", "unchanged"},
        {{1.3, 1, 1.3, 1}, "slower", "faster"},
        {{2, 1, 1, 1}, "slower", "faster"},         /* it lost a thread */
        {{0.6, 1, 1.4, 1}, "faster", "slower"},     /* it gained some */
        {{1.32, 1.4, 1.32, 1.4}, unknown, unknown}, /* the machine slowed down */
        {{1, 1.4, 1, 1.4}, unknown, unknown},
        {{3, 1.4, 3, 1.4}, "slower", "faster"},
        {{9, 2, 1, 1}, unknown, unknown}, /* other programs had the cores */
        {{9, 2, 1.6, 1}, "slower", "faster"},
        {{1.3, 2, 2, 1}, unknown, unknown}, /* a thread may have spun */
    };
    save_at_pace("old.json", (Pace){1, 1, 1, 1});
    for (int i = 0; i < COUNT_OF(trials); i++) {
        save_at_pace("new.json", trials[i].pace);
        ck_assert_str_eq(change_in("tenon bench new.json --baseline old.json --json >run.json"),
                         trials[i].change);
        ck_assert_str_eq(change_in("tenon bench old.json --baseline new.json --json >run.json"),
                         trials[i].reversed);
    }
}
END_TEST

START_TEST(other_programs_may_have_emptied_a_warm_cache) {
    save_at_pace("old.json", (Pace){1, 1, 1, 1});
    save_at_pace("new.json", (Pace){9, 2, 2, 1});
    static const char compare[] = "tenon bench new.json --baseline old.json --json >run.json";
    shell(0, "sed -i s/cold/warm/g old.json new.json");
    ck_assert_str_eq(change_in(compare), "slower");
    shell(0, "sed -i s/786432/67108864/ old.json new.json");
    ck_assert_str_eq(change_in(compare), "cannot be compared");
}
END_TEST

START_TEST(without_gauges_the_ceilings_tell_of_the_machine) {
    edit_sample(0, "seconds", json_real(2 * 0.002277791));
    says(0, "tenon bench edited.json --baseline " SAMPLE, "slower");
    says(
        0,
        "sed s/45181722300/22181722300/ edited.json >a.json; tenon bench a.json --baseline " SAMPLE,
        "In 1 of them the runs cannot be compared");
}
END_TEST

START_TEST(a_run_has_gauges) {
    const json_t *rows = rows_after(0, QUICKLY "neg --shape 9 --time 0.001 -o run.json");
    ck_assert_double_le(number_of(rows, 0, "cpu_turn_low"), number_of(rows, 0, "cpu_turn_median"));
    ck_assert_double_gt(number_of(rows, 0, "memory_gauge_low"), 0);
    ck_assert_double_gt(number_of(rows, 0, "cpu_arithmetic_gauge_low"), 0);
}
END_TEST

START_TEST(text_from_a_file_is_only_shown) {
    edit_sample(0, "subject", json_string("=<script>\"a\",\033[2J"));
    says(0, "tenon bench edited.json --csv --html page.html", "\n\"'=<script>\"\"a\"\",?[2J\",");
    ck_assert_str_eq(shell(0, "grep -c '<circle' page.html"), "8\n");
    shell(1, "grep -i -e '<script' -e nan -e inf page.html");
}
END_TEST

START_TEST(a_bad_saved_run_is_refused) {
    says(2, "tenon bench absent.json", "cannot read absent.json");
    says(2, "head -c 300 " SAMPLE " >a.json; tenon bench a.json", "a.json is not a saved run");
    says(2, "echo '[1]' >a.json; tenon bench a.json", "no number 'tenon_bench'");
    says(2, "echo '{\"tenon_bench\": 2}' >a.json; tenon bench a.json", "a run of format 2");
    says(2, "echo '{\"tenon_bench\": 1}' >a.json; tenon bench a.json", "'rows' must be a list");
    says(2, "head -c 100000 /dev/zero | tr '\\0' [ >a.json; tenon bench a.json", "not a saved run");
    says(2, "truncate -s 33M a.json; tenon bench sum --baseline a.json", "larger than");
    edit_sample(2, "seconds", json_integer(0));
    says(2, "tenon bench edited.json", "'seconds' of row 3 must be a number from 1e-30");
    edit_sample(0, "dtype", json_null());
    says(2, "tenon bench edited.json", "'dtype' of row 1 must be a string");
}
END_TEST

START_TEST(a_mistake_is_explained) {
    says(2, "tenon bench sum --shape 3,,4", "expected a shape");
    says(2, "tenon bench matmul --shape 3x4", "the shape must be MxKxN");
    says(2, "tenon bench sum sofmax", "softmax");
    says(2, "tenon bench sum relu dim=0", "relu: unknown argument 'dim'");
    says(2, "tenon bench dim=0", "needs an op");
    says(2, "tenon bench sum --layout nhwc", "channels_last, transposed or strided");
    says(2, "tenon bench sum --time -1", "--time takes");
    says(2, "tenon bench sum --threads 1,many", "threads");
    says(2, "tenon bench case.safetensors --shape 3", "a case has its own");
    says(2, "tenon bench a.json b.json", "--baseline");
    says(2, "tenon bench a.json --dtype half", "not measured again");
}
END_TEST

void add_bench_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_directory, forget_saved);
    tcase_add_test(tests, every_op_is_timed_checked_and_counted);
    tcase_add_test(tests, lists_combine_and_errors_follow_the_arithmetic);
    tcase_add_test(tests, arguments_may_be_shapes_and_devices_simulated);
    tcase_add_test(tests, an_argument_takes_a_list_unless_it_is_one);
    tcase_add_test(tests, a_list_in_a_shape_is_understood_or_refused);
    tcase_add_test(tests, an_imitation_is_not_taken_for_pytorch);
    tcase_add_test(tests, a_case_is_timed_in_any_dtype);
    tcase_add_test(tests, a_wrong_result_is_called_so);
    tcase_add_test(tests, what_rounding_must_give_is_not_wrong);
    tcase_add_test(tests, a_refused_row_leaves_the_others);
    tcase_add_test(tests, the_first_format_of_saved_runs_opens);
    tcase_add_test(tests, the_first_format_loses_nothing);
    tcase_add_test(tests, two_runs_are_compared);
    tcase_add_test(tests, only_a_change_that_the_machine_does_not_explain_is_reported);
    tcase_add_test(tests, other_programs_may_have_emptied_a_warm_cache);
    tcase_add_test(tests, without_gauges_the_ceilings_tell_of_the_machine);
    tcase_add_test(tests, a_run_has_gauges);
    tcase_add_test(tests, text_from_a_file_is_only_shown);
    tcase_add_test(tests, a_bad_saved_run_is_refused);
    tcase_add_test(tests, a_mistake_is_explained);
}

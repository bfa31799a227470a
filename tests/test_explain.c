/* tenon explain, through a shell. */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"
#include "tools/explain/gemm_orders.h"

#include <jansson.h>
#include <stdio.h>

/* x, w and b suit `linear`, in float32 and as hx, hw and hb in float16. */
static void write_inputs(void) {
    enter_scratch_directory();
    shell(0, "made() { tenon run normal size=$2 mean=$3 seed=$4 -o $1.npy; tenon run to "
             "input=$1.npy dtype=half -o h$1.npy; };"
             "made x 12,520 1 1; made w 20,520 0 2; made b 20 0 3");
}

#define LINEAR "linear input=x.npy weight=w.npy bias=b.npy "
#define HALF_LINEAR "linear input=hx.npy weight=hw.npy bias=hb.npy "

typedef struct Answer {
    char verdict[16], cause[16], closer[4], advice[300];
    int reproduced, proved;
    double rtol, atol;
} Answer;

static Answer ask(int status, const char *words) {
    char line[400];
    snprintf(line, sizeof line, "tenon explain %s --json", words);
    json_t *root = json_loads(shell(status, line), 0, NULL), *causes = NULL;
    const char *verdict = "", *closer = "", *advice = "";
    Answer answer = {0};
    ck_assert_int_eq(json_unpack(root, "{ss so sb sb ss s{sF sF} ss}", "verdict", &verdict,
                                 "causes", &causes, "reproduced", &answer.reproduced, "proved",
                                 &answer.proved, "closer", &closer, "tolerance", "rtol",
                                 &answer.rtol, "atol", &answer.atol, "advice", &advice),
                     0);
    snprintf(answer.verdict, sizeof answer.verdict, "%s", verdict);
    snprintf(answer.closer, sizeof answer.closer, "%s", closer);
    snprintf(answer.advice, sizeof answer.advice, "%s", advice);
    if (json_array_size(causes))
        snprintf(answer.cause, sizeof answer.cause, "%s",
                 json_string_value(json_array_get(causes, 0)));
    json_decref(root);
    return answer;
}

static const struct {
    const char *call, *field, *cause;
} planted_fields[] = {
    {"sum input=x.npy dim=1", "accumulator=float64", "accumulator"},
    {"var input=x.npy dim=1", "order=serial", "order"},
    {"add input=x.npy other=x.npy alpha=0.3", "fma=none", "fma"},
    {LINEAR, "tf32=nearest", "tf32"},
    {LINEAR, "slices=4", "order"},
    {HALF_LINEAR, "bias=after_rounding", "formula"},
    {LINEAR "--set matmul_tf32=true", "tensor_core=0", "tensor_core"},
    {"exp input=x.npy", "math_function=sleef", "math_function"},
    {"div input=x.npy other=13", "reciprocal=false", "reciprocal"},
    {"batch_norm input=x.npy training=true", "formula=cpu", "formula"},
    {"to input=[nan,1] dtype=int32", "cast=x86", "cast"},
};

START_TEST(a_planted_field_is_named_first_and_proved) {
    char words[200];
    write_inputs();
    snprintf(words, sizeof words, "%s --a sim:h100 --b sim:h100,plan.%s", planted_fields[_i].call,
             planted_fields[_i].field);
    const Answer answer = ask(0, words);
    ck_assert_str_eq(answer.cause, planted_fields[_i].cause);
    ck_assert(answer.reproduced && answer.proved);
}
END_TEST

START_TEST(each_verdict_has_its_cause) {
    write_inputs();
    ck_assert_str_eq(ask(0, "mul input=x.npy other=2").verdict, "identical");
    Answer answer = ask(0, "softmax input=x.npy dim=1");
    ck_assert(strcmp(answer.verdict, "rounding") == 0 && answer.reproduced && answer.proved);
    answer = ask(0, "std input=[3e30,-1e30,2e30]");
    ck_assert(strcmp(answer.verdict, "range") == 0 && strcmp(answer.cause, "overflow") == 0);
    ck_assert_str_eq(answer.closer, "a");
    answer = ask(0, "to input=[inf] dtype=int32");
    ck_assert(strcmp(answer.verdict, "range") == 0 && strcmp(answer.cause, "cast") == 0);
    ck_assert(!ask(0, LINEAR).reproduced); /* MKL's bits are not known */
}
END_TEST

START_TEST(an_observed_results_plan_is_found) {
    write_inputs();
    shell(0, "tenon run " LINEAR "--device sim:h100 --set matmul_tf32=true --plan slices=6 --plan "
             "slice_multiple=32 -o y.npy");
    says(0, "tenon explain " LINEAR "--a exact --b y.npy",
         "TF32 inputs, tensor-core blocks of 8, K cut into 6 slices: all 240 elements reproduced");
    Answer answer = ask(0, LINEAR "--b y.npy");
    ck_assert_str_eq(answer.cause, "tf32");
    ck_assert_ptr_nonnull(strstr(answer.advice, "matmul.allow_tf32 = False"));

    shell(0, "tenon run " HALF_LINEAR "--device sim:h100 --plan slices=4 --plan slice_multiple=16 "
             "--plan partial_sums=rounded -o y.npy");
    answer = ask(0, HALF_LINEAR "--a exact --b y.npy");
    ck_assert(answer.reproduced && answer.proved);
    ck_assert_str_eq(answer.cause, "partial_sums");
    ck_assert_ptr_nonnull(strstr(answer.advice, "allow_fp16_reduced_precision_reduction = False"));

    shell(0, "tenon run sum input=x.npy dim=1 --plan order=in_turn:16 --plan accumulator=float32 "
             "-o y.npy");
    says(0, "tenon explain sum input=x.npy dim=1 --b y.npy",
         "plan.order=in_turn:16: all 12 elements");
}
END_TEST

#define CONV "conv2d input=x.npy weight=w.npy padding=1 "

START_TEST(an_observed_convolutions_order_is_found) {
    enter_scratch_directory();
    shell(0, "tenon run normal size=2,40,3,3 seed=1 -o x.npy && "
             "tenon run normal size=3,40,3,3 seed=2 -o w.npy && "
             "tenon run " CONV "--device sim:h100 --plan tf32=ties_away --plan tensor_core=8 "
             "--plan terms=by_channel --plan channel_tile=16 -o y.npy");
    says(0, "tenon explain " CONV "--a exact --b y.npy --json",
         "over 16 channels at a time: all 54 elements reproduced");
}
END_TEST

static const struct {
    const char *call, *plan, *words;
} library_orders[] = {
    {"linear input=v.npy weight=w.npy", "lanes=24 lane_run=4 lane_merge=halves", "24 lanes"},
    {"matmul input=w.npy other=v.npy", "slices=3 lanes=2 lane_run=64 lane_merge=halves", "2 lanes"},
    {"matmul input=p.npy other=q.npy", "slices=6 dealt=8 slice_merge=folded", "runs of 8 over 6"},
    {"baddbmm input=b.npy batch1=p.npy batch2=q.npy alpha=0.3", "lanes=4 chain=128 alpha=left",
     "4 lanes"},
    {HALF_LINEAR, "slices=3 slice_multiple=8 short_tile=32 partial_sums=running", "to the result"},
};

START_TEST(the_orders_of_cublas_are_found) {
    char line[800];
    write_inputs();
    shell(0, "made() { tenon run normal size=$2 seed=$3 -o $1.npy; }; made v 520 4; made p 3,5,520 "
             "5; made q 3,520,20 6");
    snprintf(line, sizeof line,
             "tenon run %s --device sim:h100 $(printf -- '--plan %%s ' %s %s) -o y.npy;"
             "tenon explain %s --a exact --b y.npy --json",
             library_orders[_i].call, ONE_CHAIN, library_orders[_i].plan, library_orders[_i].call);
    says(0, line, library_orders[_i].words);
}
END_TEST

START_TEST(an_unknown_sound_order_is_no_fault) {
    write_inputs();
    for (int tf32 = 0; tf32 < 2; tf32++) {
        shell(0, tf32 ? "tenon run " LINEAR "--device sim:h100 --set matmul_tf32=true --plan "
                        "slices=3 --plan dealt=24 -o y.npy"
                      : "tenon run " LINEAR
                        "--device sim:h100 --plan slices=3 --plan dealt=7 -o y.npy");
        const Answer answer = ask(0, LINEAR "--a exact --b y.npy");
        ck_assert(strcmp(answer.verdict, "rounding") == 0 && !answer.reproduced && !answer.proved);
        ck_assert_str_eq(answer.cause, tf32 ? "tf32" : "order");
    }
}
END_TEST

static const struct {
    const char *call, *wrong, *pattern;
} bugs[] = {
    {"var input=x.npy dim=1", "var input=x.npy dim=1 correction=0", "truth times 0.99807"},
    {LINEAR, "linear input=x.npy weight=w.npy", "only on the index along dim 1"},
    {"layer_norm input=x.npy normalized_shape=520",
     "layer_norm input=x.npy normalized_shape=520 eps=1e-4", "elements of result 0 are wrong"},
    {"sum input=[1,2,3,1e-3]", "sum input=[1,2,3]", "one element"},
    {"exp input=[-20,0,9]", "exp input=[-20.0001,0,9]", "one element of result 0 is wrong: [0]"},
    {"neg input=[1,2,3,4,5,6]", "neg input=[1,2,3,4,0,0]", "tail of dim 0, its last 2"},
    {"sqrt input=[1,2,3]", "sqrt input=[1,-2,3]", "[1] is"},
};

START_TEST(a_bug_is_a_fault_with_its_pattern) {
    char line[400];
    write_inputs();
    snprintf(line, sizeof line,
             "tenon run %s -o y.npy; tenon explain %s --b y.npy >said; s=$?; tr '\\n' ' ' <said; "
             "exit $s",
             bugs[_i].wrong, bugs[_i].call);
    says(1, line, "Verdict: fault");
    says(1, line, bugs[_i].pattern);
}
END_TEST

static const double *read_result(const char *path) {
    tn_bundle *bundle;
    OK(tn_bundle_load(&bundle, path));
    const double *values = values_of(tn_bundle_tensor(bundle, "0"));
    tn_bundle_release(bundle);
    return values;
}

START_TEST(the_tolerance_passes_both_sides_with_little_to_spare) {
    write_inputs();
    shell(0, "tenon run " LINEAR "--profile torch -o a.npy; tenon run " LINEAR
             "--device sim:h100 -o b.npy");
    const Answer answer = ask(0, LINEAR);
    const double *a = read_result("a.npy"), *b = read_result("b.npy");
    double used = 0;
    for (int i = 0; i < 12 * 20; i++)
        used = fmax(used, fabs(a[i] - b[i]) / (answer.atol + answer.rtol * fabs(b[i])));
    ck_assert_msg(used <= 1 && used > 0.05, "%g of the tolerance is used", used);
}
END_TEST

START_TEST(the_page_escapes_names_and_loads_nothing) {
    write_inputs();
    shell(0, "tenon run exp input=x.npy -o '<script>&.npy'; tenon explain exp input=x.npy --b "
             "'<script>&.npy' --html page.html");
    size_t length;
    const char *page = read_file("page.html", &length);
    ck_assert(strstr(page, "&#60;script&#62;&#38;.npy") && strstr(page, "<svg") &&
              strstr(page, "math_function"));
    ck_assert(!strstr(page, "<script") && !strstr(page, "http") && !strstr(page, "src="));
}
END_TEST

START_TEST(bad_input_is_refused) {
    write_inputs();
    const int files = count_scratch_files();
    says(2, "tenon explain", "needs a case file");
    says(2, "tenon explain sum input=x.npy dim=5", "sum");
    says(2, "tenon explain sum input=x.npy --b sim:h200", "unknown device");
    says(2, "tenon explain sum input=x.npy --b missing.npy", "missing.npy");
    says(2, "tenon explain sum input=x.npy --b b.npy --html page.html", "has the shape []");
    says(2, "tenon explain sum input=x.npy --a cpu,threads", "NAME=VALUE");
    says(2, "tenon explain sum input=x.npy --a cpu,plan.order=halves:3", "power of two");
    says(2, "tenon explain sum input=x.npy --html nowhere/page.html", "cannot write");
    ck_assert_int_eq(count_scratch_files(), files);
}
END_TEST

void add_explain_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_planted_field_is_named_first_and_proved, 0,
                        COUNT_OF(planted_fields));
    tcase_add_test(tests, each_verdict_has_its_cause);
    tcase_add_test(tests, an_observed_results_plan_is_found);
    tcase_add_test(tests, an_observed_convolutions_order_is_found);
    tcase_add_loop_test(tests, the_orders_of_cublas_are_found, 0, COUNT_OF(library_orders));
    tcase_add_test(tests, an_unknown_sound_order_is_no_fault);
    tcase_add_loop_test(tests, a_bug_is_a_fault_with_its_pattern, 0, COUNT_OF(bugs));
    tcase_add_test(tests, the_tolerance_passes_both_sides_with_little_to_spare);
    tcase_add_test(tests, the_page_escapes_names_and_loads_nothing);
    tcase_add_test(tests, bad_input_is_refused);
}

/* The limits of docs/limits.md: what is past them is refused, and what is within them works. */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

#include <stdio.h>

/* `before`, then `piece` that many times, then `after`. */
static const char *repeated(const char *before, const char *piece, int times, const char *after) {
    char *text =
        zeroed((int64_t)(strlen(before) + (size_t)times * strlen(piece) + strlen(after)), 1);
    char *end = stpcpy(text, before);
    while (times-- > 0)
        end = stpcpy(end, piece);
    stpcpy(end, after);
    return text;
}

static tn_status load_header(const char *header) {
    tn_bundle *bundle = NULL;
    write_safetensors("x", header, "", 0);
    const tn_status status = tn_bundle_load(&bundle, "x");
    tn_bundle_release(bundle);
    return status;
}

START_TEST(headers_are_bounded_in_size_depth_values_and_rank) {
    const char *tensor = "{`x`:{`dtype`:`U8`,`data_offsets`:[0,0],`shape`:[";
    OK(load_header(repeated(tensor, "1,", 11, "0]}}")));
    FAILS(load_header(repeated(tensor, "1,", 12, "0]}}")), TN_ERROR_FORMAT, "the limit is 12 dims");
    FAILS(load_header(repeated("{`x`:", "[", 16, "")), TN_ERROR_FORMAT, "the limit is 16 levels");
    FAILS(load_header(repeated("{`x`:[", "{},", 200000, "{}]}")), TN_ERROR_FORMAT,
          "too many values");
    FAILS(load_header(repeated("{", "                ", 1 << 20, "}")), TN_ERROR_FORMAT,
          "the limit is 16777216");
    OK(load_header(repeated("{`__metadata__`:{`brackets in a string`:`\\`", "[,", 300000, "`}}")));
}
END_TEST

START_TEST(a_cases_sections_are_bounded) {
    const char *start = "{`__metadata__`:{`tenon_case`:`1`,`op`:`sum`,`args`:`{";
    tn_call *call;
    write_safetensors("case", repeated(start, " ", 1 << 20, "}`}}"), "", 0);
    FAILS(tn_case_load(context, &call, "case", device), TN_ERROR_FORMAT, "the limit is 1048576");
    write_safetensors("case", repeated(start, "[", 20, "}`}}"), "", 0);
    FAILS(tn_case_load(context, &call, "case", device), TN_ERROR_FORMAT, "args nests too deeply");
}
END_TEST

#define CASE(op, rest) "{`__metadata__`:{`tenon_case`:`1`,`op`:`" op "`" rest "}"
#define ARGS(json) ",`args`:`{" json "}`}"
#define EMPTY(name, shape) ",`" name "`:{`dtype`:`F32`,`shape`:" shape ",`data_offsets`:[0,0]}"
#define PIXEL(name, offsets)                                                                       \
    ",`" name "`:{`dtype`:`F32`,`shape`:[1,1,1,1],`data_offsets`:" offsets "}"

static const struct {
    const char *header;
    size_t bytes;
} greedy_cases[] = {
    {CASE("full", ARGS("\\`size\\`: [30000, 30000], \\`fill_value\\`: 1")), 0},
    {CASE("arange", ARGS("\\`end\\`: 1e9")), 0},
    {CASE("matmul", "}" EMPTY("input", "[30000,0]") EMPTY("other", "[0,30000]")), 0},
    {CASE("sum", ARGS("\\`dim\\`: 1") EMPTY("input", "[1000000000,0]")), 0},
    {CASE("native_batch_norm", ARGS("\\`training\\`: true") EMPTY("input", "[0,1000000000]")), 0},
    {CASE("adaptive_avg_pool2d", ARGS("\\`output_size\\`: 30000") PIXEL("input", "[0,4]")), 4},
    {CASE("conv2d", ARGS("\\`padding\\`: 15000") PIXEL("input", "[0,4]") PIXEL("weight", "[4,8]")),
     8},
};

static size_t bytes_taken(void) {
    size_t live, cached;
    OK(tn_memory_usage(&live, &cached, device));
    return live + cached;
}

START_TEST(a_tiny_case_is_refused_before_it_takes_gigabytes) {
    write_safetensors("case", greedy_cases[_i].header, (float[2]){0}, greedy_cases[_i].bytes);
    const size_t before = bytes_taken();
    tn_call *call;
    OK(tn_case_load(context, &call, "case", device));
    FAILS(tn_call_run(context, zeroed(3, sizeof(void *)), call), TN_ERROR_MEMORY,
          "set element_allowance to");
    tn_call_release(call);
    ck_assert_uint_eq(bytes_taken(), before);
}
END_TEST

START_TEST(layouts_share_one_allowance) {
    write_safetensors("case",
                      CASE("add",
                           ",`layout`:`{"
                           "\\`input\\`: {\\`strides\\`: [1,1,1,1], \\`offset\\`: 600000},"
                           "\\`other\\`: {\\`strides\\`: [1,1,1,1], \\`offset\\`: 600000}}`}" PIXEL(
                               "input", "[0,4]") PIXEL("other", "[4,8]")),
                      (float[]){1, 2}, 8);
    says(2, "tenon run case --set element_allowance=1", "set element_allowance to 2 or more");
    says(0, "tenon run case --set element_allowance=2", "[[[[3]]]]");
}
END_TEST

START_TEST(the_allowance_grows_with_the_data_and_binds_only_the_untrusted) {
    tn_call *call;
    OK(tn_context_set(context, "element_allowance", "0"));
    OK(tn_call_create(&call, "mul"));
    OK(tn_call_set_trusted(call, false));
    OK(tn_call_set_tensor(call, "input", guarded(TN_INTS(128, 1), TN_FLOAT32, DENSE)));
    OK(tn_call_set_tensor(call, "other", guarded(TN_INTS(128), TN_FLOAT32, DENSE)));
    OK(tn_call_run(context, slot(), call));
    OK(tn_call_set_tensor(call, "other", guarded(TN_INTS(129), TN_FLOAT32, DENSE)));
    FAILS(tn_call_run(context, slot(), call), TN_ERROR_MEMORY,
          "16512 elements are too many to allocate for 257 given");
    OK(tn_call_set_trusted(call, true));
    OK(tn_call_run(context, slot(), call));
    tn_call_release(call);
}
END_TEST

START_TEST(the_commands_arguments_are_limited_until_more_is_allowed) {
    says(2, "tenon run full size=30000,30000 fill_value=1", "set element_allowance to 859 or more");
    says(2, "tenon explain full size=30000,30000 fill_value=1", "element_allowance");
    says(2, "tenon run full size=100 fill_value=1 --set element_allowance=0", "element_allowance");
    says(0, "tenon run full size=100 fill_value=1 --set element_allowance=1", "int64[100]");
}
END_TEST

void add_limits_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, enter_scratch_directory, NULL);
    tcase_add_test(tests, headers_are_bounded_in_size_depth_values_and_rank);
    tcase_add_test(tests, a_cases_sections_are_bounded);
    tcase_add_loop_test(tests, a_tiny_case_is_refused_before_it_takes_gigabytes, 0,
                        COUNT_OF(greedy_cases));
    tcase_add_test(tests, layouts_share_one_allowance);
    tcase_add_test(tests, the_allowance_grows_with_the_data_and_binds_only_the_untrusted);
    tcase_add_test(tests, the_commands_arguments_are_limited_until_more_is_allowed);
}

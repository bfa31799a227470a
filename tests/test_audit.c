/* tenon audit */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

#include <stdio.h>

static const char slips[] = "#include <math.h>\n"
                            "#include <stdio.h>\n"
                            "float scale(float a) { return a * 3.4e-2; }\n"
                            "float root(float a) { return sqrt(a); }\n"
                            "void show(float a) { printf(\"%f 1.5\", a); }\n"
                            "int above(float a) { return a > M_PI; }\n"
                            "float late(float a, double b) {\n"
                            "    double wide = a;\n"
                            "    return wide / b;\n"
                            "}\n";

static const char sound[] =
    "#include <math.h>\n"
    "void next(void);\n"
    "float scale(float a) { return sqrtf(a) * 3.4f + (float)0.1; }\n"
    "double wide(double a) { return sqrt(a) * 3.4; }\n"
    "float narrowed(float a, const double *b) { return a * (float)(*b * 0.1); }\n"
    "void stored(double *to, float a) { *to = a; next(); }\n"
    "float meant(float a) { return a * 0.1; } /* audit: deliberate */\n"
    "#ifdef SLIP\n"
    "float slip(float a) { return a * 0.1; }\n"
    "#endif\n";

static const char kernel[] = "#include <cstdio>\n"
                             "__device__ float scale(float a) { return a * 3.4; }\n"
                             "__global__ void kernel(float *x, double *d) {\n"
                             "    x[0] = scale(x[0]);\n"
                             "    x[1] = pow(x[1], 2.5);\n"
                             "    x[2] = sinf(x[2]) * (float)d[0];\n"
                             "    d[1] = exp(d[1]) * 0.3;\n"
                             "    printf(\"%f\", x[3]);\n"
                             "}\n";

static const char ptx[] = ".version 8.0\n"
                          ".visible .entry first()\n"
                          "{\n"
                          "  .loc 1 3 1\n"
                          "  cvt.f64.f32 %fd1, %f1; // mul.f64 %fd2, %fd1, %fd1;\n"
                          "$L__BB0_1:\n"
                          "  mov.f64 %fd2, %fd1;\n"
                          "  @%p1 mul.f64 %fd3,\n"
                          "      %fd2, 0d400B333333333333;\n"
                          "}\n"
                          ".visible .entry second()\n"
                          "{\n"
                          "  .loc 1 4 1\n"
                          "  add.f64 %fd3, %fd1, %fd2;\n"
                          "}\n"
                          ".file 1 \"slips.c\"\n";

static void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

static void write_sources(void) {
    enter_scratch_directory();
    write_text("slips.c", slips);
    write_text("sound.c", sound);
    write_text("kernel.cu", kernel);
    write_text("kernel.ptx", ptx);
}

static void check_printable(const char *output) {
    for (; *output; output++)
        ck_assert(*output == '\n' || (*output >= ' ' && *output <= '~'));
}

START_TEST(slips_in_c_are_listed_with_their_reasons) {
    ck_assert_str_eq(shell(1, "tenon audit slips.c"),
                     "slips.c:3: 3.4e-2 is a double literal; write 3.4e-2f\n"
                     "    float scale(float a) { return a * 3.4e-2; }\n"
                     "slips.c:4: sqrt computes in double; sqrtf is for floats\n"
                     "    float root(float a) { return sqrt(a); }\n"
                     "slips.c:5: printf is variadic, and varargs promote a float to double\n"
                     "    void show(float a) { printf(\"%f 1.5\", a); }\n"
                     "slips.c:6: M_PI is a double literal; cast it to float\n"
                     "    int above(float a) { return a > M_PI; }\n"
                     "slips.c:9: a float meets a double variable, macro or result\n"
                     "    return wide / b;\n"
                     "slips.c: float code is computed in double on 5 lines\n");
    says(1,
         "tenon audit slips.c -- -O2 $(${CC:-cc} -dumpmachine | grep -q x86 && echo -mavx2 -mfma)",
         "slips.c:3: 3.4e-2 is a double literal");
}
END_TEST

START_TEST(doubles_and_conversions_are_no_findings) {
    ck_assert_str_eq(shell(0, "TMPDIR=. \"$TENON_COMMAND\" audit sound.c"),
                     "sound.c: no float code is computed in double\n");
    ck_assert_int_eq(count_scratch_files(), 4);
    says(1, "tenon audit sound.c -- -DSLIP", "sound.c:9: 0.1 is a double literal");
}
END_TEST

START_TEST(slips_in_cuda_are_listed_by_the_users_lines) {
    if (!has_nvcc()) return;
    const char *output = shell(1, "tenon audit kernel.cu");
    ck_assert_msg(strstr(output, "kernel.cu:2: 3.4 is a double literal") &&
                      strstr(output, "kernel.cu:5: 2.5 is a double literal") &&
                      strstr(output, "kernel.cu:8: printf is variadic") &&
                      strstr(output, "on 3 lines"),
                  "%.1000s", output);
}
END_TEST

START_TEST(any_line_ending_and_script_will_do) {
    says(1, "tr '\\n' '\\r' < kernel.ptx > mac.ptx; tenon audit mac.ptx",
         "3.4e-2 is a double literal");
    says(1, "cp slips.c 'é 文.c'; tenon audit 'é 文.c'", "3.4e-2 is a double literal");
}
END_TEST

START_TEST(ptx_is_read_with_or_without_its_source) {
    ck_assert_str_eq(shell(1, "tenon audit kernel.ptx"),
                     "slips.c:3: 3.4e-2 is a double literal; write 3.4e-2f\n"
                     "    float scale(float a) { return a * 3.4e-2; }\n"
                     "kernel.ptx: float code is computed in double on 1 line\n");
    says(1, "grep -v '[.]loc' kernel.ptx > bare.ptx; tenon audit bare.ptx",
         "bare.ptx:7: a float meets a double constant");
    says(1, "rm slips.c; mkfifo slips.c; tenon audit kernel.ptx", "\n    @%p1 mul.f64 %fd3,");
    shell(0, "grep -v cvt kernel.ptx > double.ptx; tenon audit double.ptx");
}
END_TEST

START_TEST(odd_names_and_bytes_do_no_harm) {
    write_text("-a b;c.c", "float f(float a) { return a * 0.1; } /* \033[2J \xc2\x9b */\n");
    const char *output = shell(1, "tenon audit -- '-a b;c.c'");
    ck_assert_ptr_nonnull(strstr(output, "/* ?[2J ?? */"));
    ck_assert_ptr_nonnull(strstr(shell(1, "cp ./-a* zoë.c; tenon audit zoë.c"), "zoë.c:1: "));
    write_text("broken.c", "#error \033[2J\n");
    check_printable(shell(2, "tenon audit broken.c"));
}
END_TEST

/* The first line is spared, so that it is still PTX. */
START_TEST(damaged_ptx_is_survived) {
    const size_t spared = strcspn(ptx, "\n") + 1;
    unsigned seed = (unsigned)_i;
    char damaged[sizeof ptx];
    memcpy(damaged, ptx, sizeof ptx);
    for (int i = 0; i < _i; i++)
        damaged[spared + (size_t)rand_r(&seed) % (sizeof ptx - spared)] = (char)rand_r(&seed);
    write_file("damaged.ptx", damaged, sizeof ptx - (size_t)(_i % 4 * _i));
    const char *output = shell(0, "tenon audit damaged.ptx; test $? -le 1");
    ck_assert_ptr_nonnull(strstr(output, "float code is computed in double"));
    check_printable(output);
}
END_TEST

static const struct {
    const char *script, *complaint;
} mistakes[] = {
    {"tenon audit", "audit takes a .cu, .ptx or .c file"},
    {"tenon audit absent.c", "absent.c: No such file"},
    {"tenon audit slips.py", "expected a .cu, .ptx or .c file"},
    {"mkfifo pipe.ptx; tenon audit pipe.ptx", "Not a regular file"},
    {": > empty.ptx; tenon audit empty.ptx", "not PTX"},
    {"tenon audit kernel.ptx -- -O2", "takes no compiler options"},
    {"echo 'float f(' > cut.c; tenon audit cut.c", "cut.c: it does not compile"},
    {"echo '#error why' > stop.c; tenon audit stop.c", "why"},
    {"export CC=/absent/cc; tenon audit slips.c", "cannot start the compiler '/absent/cc'"},
    {"export CUDACXX=/absent/nvcc; tenon audit kernel.cu", "CUDACXX can name another"},
    {"cp kernel.cu '$a.cu'; tenon audit '$a.cu'", "nvcc cannot safely take"},
};

START_TEST(a_mistake_is_explained) {
    says(2, mistakes[_i].script, mistakes[_i].complaint);
}
END_TEST

void add_audit_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, write_sources, NULL);
    tcase_add_test(tests, slips_in_c_are_listed_with_their_reasons);
    tcase_add_test(tests, doubles_and_conversions_are_no_findings);
    tcase_add_test(tests, slips_in_cuda_are_listed_by_the_users_lines);
    tcase_add_test(tests, any_line_ending_and_script_will_do);
    tcase_add_test(tests, ptx_is_read_with_or_without_its_source);
    tcase_add_test(tests, odd_names_and_bytes_do_no_harm);
    tcase_add_loop_test(tests, damaged_ptx_is_survived, 1, 40);
    tcase_add_loop_test(tests, a_mistake_is_explained, 0, COUNT_OF(mistakes));
}

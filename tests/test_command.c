/* The tenon command, run through a shell as its users run it. */
#include "tests/harness.h"
#include "tests/scratch_files.h"
#include "tests/shell.h"

static void write_inputs(void) {
    enter_scratch_directory();
    const float values[] = {1, 2, 3, 4, 5, 6};
    write_npy("x.npy", 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n", values,
              sizeof values);
    write_safetensors("case.safetensors",
                      "{`__metadata__`:{`tenon_case`:`1`,`op`:`batch_norm`,"
                      "`args`:`{\\`training\\`: true, \\`momentum\\`: 0.5, \\`eps\\`: 0}`},"
                      "`input`:{`dtype`:`F32`,`shape`:[2,1],`data_offsets`:[0,8]},"
                      "`running_mean`:{`dtype`:`F32`,`shape`:[1],`data_offsets`:[8,12]},"
                      "`running_var`:{`dtype`:`F32`,`shape`:[1],`data_offsets`:[12,16]}}",
                      values, 16);
}

START_TEST(run_prints_results) {
    ck_assert_str_eq(shell(0, "tenon run sum input=x.npy dim=1"), "0: float32[2]\n[6, 15]\n");
    ck_assert_str_eq(shell(0, "tenon run mul input=x.npy other=0.5"),
                     "0: float32[2, 3]\n[[0.5, 1, 1.5],\n [2, 2.5, 3]]\n");
    says(0, "tenon run cat tensors.1=[3] tensors.0=[1,2]", "[1, 2, 3]");
    says(0, "tenon run full size=2 fill_value=7", "int64[2]\n[7, 7]");
    says(0, "tenon run gelu input=[1] approximate=tanh", "0.84119");
    says(0, "tenon run sum input=[0x1p24,1,0x1p-26]", "16777218");
    says(0, "tenon run sum input=[0x1p24,1,0x1p-26] --set accumulator=float32", "16777216");
    says(0, "tenon run add input=[$(seq -s, 1 2000)] other=0", "[1, 2, 3, ..., 1998, 1999, 2000]");
    says(0, "tenon run amax input=x.npy --trace --isa=scalar --threads 2 --profile native",
         "amax: kernel reduce_along on " BASELINE_ISA ", accumulator float32, math ieee");
}
END_TEST

START_TEST(run_writes_results_and_updated_arguments) {
    ck_assert_str_eq(shell(0, "tenon run case.safetensors -o out.safetensors"), "");
    tn_bundle *outputs;
    OK(tn_bundle_load(&outputs, "out.safetensors"));
    HOLDS(tn_bundle_tensor(outputs, "0"), -1, 1);
    HOLDS(tn_bundle_tensor(outputs, "running_mean"), 2.25);
    HOLDS(tn_bundle_tensor(outputs, "running_var"), 2.25);
    tn_bundle_release(outputs);
    shell(0, "tenon run case.safetensors training=false -o eval.npy");
    says(0, "tenon run sum input=out.safetensors:running_var", "2.25");
}
END_TEST

static const struct {
    const char *script, *complaint;
} mistakes[] = {
    {"tenon run sum input=x.npy dim=2 -o out", "sum: dim 2 is out of range for shape [2, 3]"},
    {"tenon run matmul input=x.npy other=x.npy -o out", "cannot be multiplied"},
    {"tenon run to input=x.npy dtype=complex64 -o out", "unknown dtype 'complex64'"},
    {"tenon run sum input=x.npy --device tpu -o out", "unknown device 'tpu'"},
    {"CUDA_VISIBLE_DEVICES= tenon run sum input=x.npy --device cuda -o out", "no GPU"},
    {"tenon run sum input=absent.npy -o out", "absent.npy: cannot open it"},
    {"tenon run sum input=case.safetensors -o out",
     "holds 3 tensors (input, running_mean, running_var)"},
    {"tenon run sum input=case.safetensors:inptu",
     "no tensor named 'inptu'; the nearest is 'input'"},
    {"tenon run sum input=absent:x", "absent:x: cannot open it"},
    {"tenon run torch.nn.functional.softmax input=x.npy", "did you mean 'softmax'?"},
    {"tenon run aten::Sum input=x.npy", "did you mean 'sum'?"},
    {"tenon run sum input=x.npy axis=0",
     "unknown argument 'axis'; it takes input, dim, keepdim, dtype"},
    {"tenon run sum \"$(printf '\\033[2J')\"", "not '?[2J'"},
    {"tenon run x.npy -o out", "not a case file"},
    {"tenon run summ input=x.npy -o out", "did you mean 'sum'?"},
    {"tenon run sum x.npy", "expected NAME=VALUE"},
    {"tenon run sum input=[1,x]", "flat list"},
    {"tenon run sum input=x.npy --set gemm=blis", "cublas|wmma"},
    {"tenon run sum input=x.npy --threads", "needs a value"},
    {"tenon run case.safetensors -o out.npy", "holds one tensor"},
    {"tenon diff x.npy --device cpu", "no option '--device'"},
    {"tenon info 1< x.npy", "cannot write to standard output"},
    {"tenon frobnicate", "unknown command"},
};

START_TEST(a_mistake_is_explained_and_leaves_no_file) {
    says(2, mistakes[_i].script, mistakes[_i].complaint);
    ck_assert_int_eq(count_scratch_files(), 2);
}
END_TEST

START_TEST(paths_and_names_may_hold_anything) {
    write_safetensors("a:b é.st",
                      "{`dense/kernel:0`:{`dtype`:`F32`,`shape`:[],`data_offsets`:[0,4]}}",
                      (float[]){7}, 4);
    says(0, "tenon run neg 'input=a:b é.st:dense/kernel:0'", "-7");
    says(0, "cp x.npy '[1] = x.npy'; tenon run sum 'input=[1] = x.npy' dtype=np.float64",
         "float64[]\n21");
}
END_TEST

START_TEST(a_failed_write_leaves_the_old_file_whole) {
    says(2, "ulimit -f 1; tenon run add input=[$(seq -s, 1 2000)] other=0 -o x.npy",
         "File too large");
    says(0, "tenon run sum input=x.npy", "21");
    ck_assert_int_eq(count_scratch_files(), 2);
}
END_TEST

START_TEST(diff_counts_measures_and_locates) {
    shell(0, "tenon run add input=[1000,-0x1p-149,1,nan,5,0x1.fffffep0] other=0 -o a.npy &&"
             "tenon run add input=[1001,0x1p-149,1,nan,inf,0x1.000002p1] other=0 -o b.safetensors");
    says(0, "tenon diff a.npy a.npy", "0 of 6 elements differ");
    ck_assert_str_eq(shell(1, "tenon diff a.npy b.safetensors"),
                     "0: float32[6], 4 of 6 elements differ\n"
                     "  largest absolute  1            at [0]: 1000 and 1001\n"
                     "  largest relative  2            at [1]: -1.40129846e-45 and 1.40129846e-45\n"
                     "  largest ULP       16384        at [0]: 1000 and 1001\n"
                     "  1 with NaN or infinity, first at [4]: 5 and inf\n");
    says(1,
         "tenon run add input=[1000,0,1,nan,5,0x1.000002p1] other=0 -o c.npy; tenon diff a.npy "
         "c.npy",
         "ULP       2            at [5]");
    says(1, "tenon diff a.npy x.npy", "the shapes differ");
    says(1, "tenon diff case.safetensors x.npy", "running_var: only in case.safetensors");
}
END_TEST

START_TEST(info_lists_dtypes_ops_and_settings) {
    says(0, "tenon info", "float32       float32   float64       float32");
    says(0, "tenon info ops", "var(input, dim=none, correction=1, keepdim=false)");
    says(0, "tenon info settings", "gemm=auto|cublas|wmma|wgmma (default auto)");
}
END_TEST

void add_command_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, write_inputs, NULL);
    tcase_add_test(tests, run_prints_results);
    tcase_add_test(tests, run_writes_results_and_updated_arguments);
    tcase_add_loop_test(tests, a_mistake_is_explained_and_leaves_no_file, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, paths_and_names_may_hold_anything);
    tcase_add_test(tests, a_failed_write_leaves_the_old_file_whole);
    tcase_add_test(tests, diff_counts_measures_and_locates);
    tcase_add_test(tests, info_lists_dtypes_ops_and_settings);
}

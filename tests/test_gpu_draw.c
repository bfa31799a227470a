/* The random numbers of PyTorch's CUDA kernels. python/tests/test_gpu_draws.py checks which thread
 * makes which element. */
#include "tests/harness.h"

static tn_tensor *drawn(const tn_context *under, tn_gpu_generator *generator, tn_gpu_draw draw,
                        int64_t count, tn_dtype dtype) {
    tn_tensor **tensor = slot();
    OK(tn_empty(NULL, tensor, TN_INTS(count), dtype, tn_sim(TN_SIM_H100)));
    OK(tn_draw_as_gpu(under, *tensor, generator, &draw));
    return *tensor;
}

/* After torch.manual_seed(0), an H100 printed these of torch.randn(1000, 300) and torch.rand(5). */
START_TEST(the_numbers_are_those_that_an_h100_printed) {
    const double normals[] = {-0.9246624112129211, -0.42534422874450684, -2.643845796585083};
    tn_gpu_generator generator = {0};
    const double *found = values_of(
        drawn(context, &generator, (tn_gpu_draw){TN_DRAW_NORMAL, .b = 1}, 300000, TN_FLOAT32));
    for (int i = 0; i < COUNT_OF(normals); i++)
        ck_assert_double_eq(found[i], normals[i]);
    ck_assert_double_eq(found[299999], -0.19216391444206238);
    HOLDS(drawn(context, &generator, (tn_gpu_draw){TN_DRAW_UNIFORM, .b = 1}, 5, TN_FLOAT32),
          0.972241222858429, 0.7909693121910095, 0.46904081106185913, 0.3299998342990875,
          0.3344794809818268);
    ck_assert_int_eq(last_kernel.fidelity, TN_VERIFIED);
    ck_assert_str_eq(last_kernel.kernel, "gpu_draw");
    ck_assert_uint_eq(generator.offset, 8);
}
END_TEST

START_TEST(the_hosts_instruction_set_changes_no_number) {
    const tn_gpu_draw draw = {(tn_gpu_distribution)_i, 0.25, 3, .low = -7, .high = 90};
    tn_context *plain;
    OK(tn_context_create(&plain));
    OK(tn_context_set(plain, "isa", "scalar"));
    for (int d = 0; d < FLOAT_DTYPES; d++)
        ck_assert(same_bits(drawn(context, &(tn_gpu_generator){9, 12}, draw, 700, dtypes[d]),
                            drawn(plain, &(tn_gpu_generator){9, 12}, draw, 700, dtypes[d])));
    tn_context_release(plain);
}
END_TEST

START_TEST(a_refused_draw_changes_nothing) {
    tn_gpu_generator generator = {1, 8};
    const tn_gpu_draw coin = {TN_DRAW_BERNOULLI, .a = 1};
    tn_tensor *mask = drawn(context, &generator, coin, 3, TN_BOOL), **on_cpu = slot(),
              **expanded = slot();
    const struct {
        tn_gpu_draw draw;
        tn_status status;
        const char *words;
    } refusals[] = {
        {{0}, TN_ERROR_ARGUMENT, "not a distribution"},
        {{TN_DRAW_NORMAL, .b = 1}, TN_ERROR_DTYPE, "bool"},
        {{TN_DRAW_RANDOM_FROM_TO, .low = 1}, TN_ERROR_ARGUMENT, "below 'low'"},
        {{TN_DRAW_DROPOUT_MASK, .vector_width = 3}, TN_ERROR_ARGUMENT, "vector_width"},
        {{.distribution = TN_DRAW_WORDS}, TN_ERROR_SHAPE, "matrix"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        FAILS(tn_draw_as_gpu(context, mask, &generator, &refusals[i].draw), refusals[i].status,
              refusals[i].words);
    OK(tn_view_on(on_cpu, mask, tn_cpu()));
    OK(tn_expand(expanded, mask, TN_INTS(2, 3)));
    FAILS(tn_draw_as_gpu(context, *on_cpu, &generator, &coin), TN_ERROR_DEVICE, "simulated GPU");
    FAILS(tn_draw_as_gpu(context, *expanded, &generator, &coin), TN_ERROR_ARGUMENT, "the result");
    FAILS(tn_draw_as_gpu(context, mask, &(tn_gpu_generator){1, 2}, &coin), TN_ERROR_ARGUMENT,
          "multiple of 4");
    HOLDS(mask, 1, 1, 1);
    ck_assert_uint_eq(generator.offset, 12);
}
END_TEST

void add_gpu_draw_tests(TCase *tests) {
    tcase_add_test(tests, the_numbers_are_those_that_an_h100_printed);
    tcase_add_loop_test(tests, the_hosts_instruction_set_changes_no_number, TN_DRAW_UNIFORM,
                        TN_DRAW_RANDOM_FROM_TO + 1);
    tcase_add_test(tests, a_refused_draw_changes_nothing);
}

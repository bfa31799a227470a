/* The simulated GPUs and the torch profile: which machine a call imitates, and its label. */
#include "tests/planning.h"

START_TEST(every_simulated_gpu_has_a_name_and_keeps_its_tensors) {
    int count;
    const tn_device_info *info;
    OK(tn_device_count(&count, TN_DEVICE_SIM));
    ck_assert_int_eq(count, 5);
    for (int i = 0; i < count; i++) {
        OK(tn_device_describe(&info, tn_sim((tn_sim_gpu)i)));
        OK(tn_device_parse(&device, info->name));
        ck_assert_int_eq(device.index, i);
        const tn_tensor *sum = sum_of(VECTOR(TN_FLOAT32, 0x1p24, 1, 0x1p-26));
        HOLDS(sum, 0x1p24);
        ck_assert_int_eq(tn_tensor_device(sum).type, TN_DEVICE_SIM);
        ck_assert_int_eq(last_kernel.fidelity, i == TN_SIM_H100 ? TN_VERIFIED : TN_ASSUMED);
    }
    FAILS(tn_device_parse(&device, "sim:t4"), TN_ERROR_DEVICE, "sim:h100, sim:v100");
    FAILS(tn_empty(context, slot(), TN_INTS(1), TN_FLOAT32, tn_sim((tn_sim_gpu)count)),
          TN_ERROR_DEVICE, "no device");
}
END_TEST

START_TEST(only_imitations_have_labels_and_overruling_costs_theirs) {
    const tn_tensor *x = VECTOR(TN_FLOAT32, 1, 2);
    sum_of(x);
    ck_assert(last_kernel.fidelity == TN_IMITATES_NOTHING && !last_kernel.claim &&
              !last_kernel.plan);
    OK(tn_context_set(context, "profile", "torch"));
    dot(x, x);
    ck_assert_int_eq(last_kernel.fidelity, TN_APPROXIMATE);

    device = tn_sim(TN_SIM_H100);
    x = VECTOR(TN_FLOAT32, 1, 2);
    dot(x, x);
    ck_assert_int_eq(last_kernel.fidelity, TN_ASSUMED);
    tn_tensor **expanded = slot();
    OK(tn_expand(expanded, x, TN_INTS(3, 2)));
    sum_of(*expanded);
    ck_assert_int_eq(last_kernel.fidelity, TN_ASSUMED);
    GIVE_PLAN("slices", "2"); /* which a sum does not read */
    sum_of(x);
    ck_assert_int_eq(last_kernel.fidelity, TN_VERIFIED);
    GIVE_PLAN("order", "serial");
    sum_of(x);
    ck_assert_int_eq(last_kernel.fidelity, TN_ASSUMED);
}
END_TEST

START_TEST(a_gradient_in_another_format_than_its_input_is_assumed_on_a_cpu) {
    OK(tn_context_set(context, "profile", "torch"));
    const tn_tensor *x = random_tensor(TN_INTS(2, 3, 4, 5), TN_FLOAT32, DENSE, -1, 1),
                    *ones = VECTOR(TN_FLOAT32, 1, 1, 1);
    for (int alike = 0; alike < 2; alike++) {
        const tn_tensor *dy =
            random_tensor(tn_tensor_shape(x), TN_FLOAT32, alike ? DENSE : CHANNELS_LAST, -1, 1);
        OK(tn_native_batch_norm_backward(context, slot(), NULL, NULL, dy, x, ones, NULL, NULL, ones,
                                         ones, true, 0));
        ck_assert_int_eq(last_kernel.claim->on_cpu, alike ? TN_VERIFIED : TN_ASSUMED);
    }
}
END_TEST

START_TEST(the_torch_profile_describes_a_machine_that_need_not_be_this_one) {
    const tn_tensor *x = random_tensor(TN_INTS(1 << 20), TN_FLOAT32, DENSE, 0, 1);
    OK(tn_context_set(context, "profile", "torch"));
    OK(tn_context_set(context, "isa", "avx512"));
    OK(tn_context_set(context, "threads", "1024"));
    OK(tn_context_set_tracer(context, keep_plan, NULL));
    sum_of(x);
    tn_plan *plan = take_last_plan();
    char order[100];
    OK(tn_plan_get(plan, order, sizeof order, "order"));
    ck_assert_str_eq(order, "cascades, 8 wide; for each thread's 32768");
    tn_plan_release(plan);
}
END_TEST

START_TEST(an_arm_pytorch_is_labelled_as_not_imitated) {
    const tn_tensor *x = random_tensor(TN_INTS(1000), TN_FLOAT32, DENSE, 0, 1);
    OK(tn_context_set(context, "profile", "torch"));
    OK(tn_context_set(context, "isa", "neon"));
    sum_of(x);
    ck_assert_int_eq(last_kernel.fidelity, TN_APPROXIMATE);
    ck_assert_ptr_nonnull(strstr(last_kernel.caveat, "Arm is not imitated"));
    OK(tn_neg(context, slot(), x));
    ck_assert_int_eq(last_kernel.fidelity, TN_ASSUMED);
    OK(tn_context_set(context, "isa", "avx2"));
    sum_of(x);
    ck_assert_int_ge(last_kernel.fidelity, TN_ASSUMED);
}
END_TEST

START_TEST(a_simulated_gpu_refuses_the_formats_that_it_lacks) {
    device = tn_sim(TN_SIM_V100);
    const tn_tensor *x = VECTOR(TN_BFLOAT16, 1);
    FAILS(tn_matmul(context, slot(), x, x), TN_ERROR_UNSUPPORTED, "compute capability 8.0");
}
END_TEST

START_TEST(casts_beyond_the_range_are_the_processors) {
    OK(tn_context_set(context, "profile", "torch"));
    for (int side = 0; side < 2; side++) {
        tn_tensor **wide = slot(), **narrow = slot();
        const tn_tensor *x = VECTOR(TN_FLOAT32, (double)NAN, 3e9, -3e9, 300.7);
        OK(tn_to(context, wide, x, TN_INT32));
        OK(tn_to(context, narrow, x, TN_INT8));
        const bool on_cpu = device.type == TN_DEVICE_CPU;
        HOLDS(*wide, on_cpu ? INT32_MIN : 0, on_cpu ? INT32_MIN : INT32_MAX, INT32_MIN, 300);
        HOLDS(*narrow, 0, on_cpu ? 0 : -1, 0, 44);
        device = tn_sim(TN_SIM_H100);
    }
}
END_TEST

void add_imitation_tests(TCase *tests) {
    tcase_add_test(tests, casts_beyond_the_range_are_the_processors);
    if (strcmp(backend->device, "cuda") == 0) return;
    tcase_add_test(tests, every_simulated_gpu_has_a_name_and_keeps_its_tensors);
    tcase_add_test(tests, only_imitations_have_labels_and_overruling_costs_theirs);
    tcase_add_test(tests, a_gradient_in_another_format_than_its_input_is_assumed_on_a_cpu);
    tcase_add_test(tests, the_torch_profile_describes_a_machine_that_need_not_be_this_one);
    tcase_add_test(tests, an_arm_pytorch_is_labelled_as_not_imitated);
    tcase_add_test(tests, a_simulated_gpu_refuses_the_formats_that_it_lacks);
}

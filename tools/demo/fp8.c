#include "tools/demo/demos.h"

#include <inttypes.h>
#include <stdio.h>

enum { SIDE = 16 };

static tn_tensor *multiply(DemoEnv *env, tn_device device, const tn_tensor *a, const tn_tensor *b,
                           bool use_fast_accum) {
    tn_tensor **one = env_slot(env), **y = env_slot(env);
    check(tn_full(NULL, one, TN_NO_INTS, 1, TN_FLOAT32, device));
    check(tn_scaled_mm(env_context(env, "profile=torch"), y, env_copy(env, a, device),
                       env_copy(env, b, device), *one, *one, NULL, NULL, TN_FLOAT32,
                       use_fast_accum));
    return *y;
}

static tn_tensor *draw(DemoEnv *env, tn_ints shape) {
    return env_cast(env, env_uniform(env, shape, 0, 1, TN_FLOAT32), TN_FLOAT8_E4M3FN);
}

void demo_fp8(DemoEnv *env) {
    static const int64_t lengths[] = {128, 1024, 8192};
    if (env->gpu_info->compute_capability < 89) {
        env->gpu = tn_sim(TN_SIM_H100);
        check(tn_device_describe(&env->gpu_info, env->gpu));
        print_paragraph("That GPU cannot multiply float8, so %s stands in.", env->gpu_info->name);
    }
    print_paragraph(
        "_scaled_mm multiplies float8_e4m3fn matrices, here of values from 0 to 1, "
        "into float32. Every product is exact, so all of the error comes from the sums.");
    print_error_heading();
    double promoted = 0, fast = 0;
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        const int64_t k = lengths[i];
        const tn_tensor *a = draw(env, TN_INTS(SIDE, k)), *b = draw(env, TN_INTS(k, SIDE));
        const tn_tensor *truth = multiply(env, tn_exact(), a, b, false);
        Label plain = {""}, with_flag = {""};
        label_append(&plain, "K = %" PRId64, k);
        label_append(&with_flag, "%s, use_fast_accum", plain.chars);
        print_error_row(env, plain.chars, multiply(env, tn_cpu(), a, b, false), truth);
        promoted = print_error_row(env, plain.chars, multiply(env, env->gpu, a, b, false), truth);
        fast = print_error_row(env, with_flag.chars, multiply(env, env->gpu, a, b, true), truth);
    }
    if (fast > 2 * promoted)
        print_paragraph(
            "The float8 tensor core keeps 13 fraction bits of its sum, and cuts off the rest of "
            "each product. So the larger the sum has grown, the more is lost. By default the sum "
            "moves into a float32 total after every 128 products. use_fast_accum leaves that out, "
            "and has %.0f times the error in the last row.",
            fast / promoted);
    else
        print_paragraph("use_fast_accum costs little here. On an H100, whose float8 tensor core "
                        "keeps only 13 fraction bits of its sum, it costs more as K grows.");
}

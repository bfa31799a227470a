/* tenon_tests SUITE BACKEND: runs one suite on one backend, or exits with 77 if that is absent. */
#include "tests/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77 };

static const struct {
    const char *name;
    void (*add)(TCase *);
} suites[] = {
    {"allocation", add_allocation_tests},
    {"attention", add_attention_tests},
    {"audit", add_audit_tests},
    {"batch_norm", add_batch_norm_tests},
    {"bench", add_bench_tests},
    {"call", add_call_tests},
    {"command", add_command_tests},
    {"cast", add_cast_tests},
    {"conv", add_conv_tests},
    {"conv_plans", add_conv_plans_tests},
    {"pool", add_pool_tests},
    {"copy", add_copy_tests},
    {"demo", add_demo_tests},
    {"dtype", add_dtype_tests},
    {"engine", add_engine_tests},
    {"exact", add_exact_tests},
    {"explain", add_explain_tests},
    {"files", add_files_tests},
    {"gemm", add_gemm_tests},
    {"gpu_draw", add_gpu_draw_tests},
    {"scaled_gemm", add_scaled_gemm_tests},
    {"embedding", add_embedding_tests},
    {"gemm_plans", add_gemm_plans_tests},
    {"imitation", add_imitation_tests},
    {"index", add_index_tests},
    {"invariant", add_invariant_tests},
    {"invariant_gradients", add_invariant_gradients_tests},
    {"limits", add_limits_tests},
    {"machines", add_machines_tests},
    {"math", add_math_tests},
    {"memory", add_memory_tests},
    {"plans", add_plans_tests},
    {"pointwise", add_pointwise_tests},
    {"activations", add_activations_tests},
    {"portable", add_portable_tests},
    {"properties", add_properties_tests},
    {"recorded", add_recorded_tests},
    {"recurrent", add_recurrent_tests},
    {"reduce", add_reduce_tests},
    {"registry", add_registry_tests},
    {"resample", add_resample_tests},
    {"rowwise", add_rowwise_tests},
    {"scatter", add_scatter_tests},
    {"shortcuts", add_shortcuts_tests},
    {"sort", add_sort_tests},
    {"streams", add_streams_tests},
    {"op_table", add_op_table_tests},
    {"training", add_training_tests},
    {"tensor", add_tensor_tests},
    {"tiled_attention", add_tiled_attention_tests},
    {"transcendental", add_transcendental_tests},
    {"transformer", add_transformer_tests},
    {"wgmma", add_wgmma_tests},
};

static const Backend backends[] = {
    {"cpu", "cpu", "isa", "auto"},
    {"scalar", "cpu", "isa", "scalar"},
    {"avx2", "cpu", "isa", "avx2"},
    {"avx512", "cpu", "isa", "avx512"},
    {"neon", "cpu", "isa", "neon"},
    {"cuda", "cuda", "gemm", "auto"},
    {"wmma", "cuda", "gemm", "wmma"},
    {"cudnn", "cuda", "batch_norm", "cudnn"},
    {"torch", "cpu", "profile", "torch"},
    {"portable", "cpu", "profile", "portable"},
    {"cuda_portable", "cuda", "profile", "portable"},
    {"invariant", "sim:h100", "profile", "invariant"},
    {"cuda_invariant", "cuda", "profile", "invariant"},
    {"sim", "sim:h100", "isa", "auto"},
    {"exact", "exact", "isa", "auto"},
};

/* The library's words for an instruction set or a cuDNN that this machine or build does not have.
 */
static bool names_an_absence(const char *message) {
    static const char *const absences[] = {"this CPU or build lacks", "cuDNN 9 does not load",
                                           "built without cuDNN"};
    for (int i = 0; i < COUNT_OF(absences); i++)
        if (strstr(message, absences[i])) return true;
    return false;
}

/* Only absent hardware or libraries skip. A backend that lacks a kernel must fail the suite. */
static bool backend_is_absent(void) {
    const tn_device_info *info;
    if (tn_device_parse(&device, backend->device) != TN_OK ||
        tn_device_describe(&info, device) != TN_OK)
        return device.type == TN_DEVICE_CUDA;
    tn_context *probe = NULL;
    tn_tensor *x = NULL, *y = NULL;
    tn_status status = tn_context_create(&probe);
    if (status == TN_OK) status = tn_context_set(probe, backend->setting, backend->value);
    if (status == TN_OK)
        status = tn_from_host(probe, &x, (float[]){1, 2}, TN_INTS(2, 1), TN_FLOAT32, device);
    if (status == TN_OK) status = tn_batch_norm(probe, &y, x, NULL, NULL, NULL, NULL, true, 0, 0);
    tn_tensor_release(x);
    tn_tensor_release(y);
    tn_context_release(probe);
    return status == TN_ERROR_UNSUPPORTED && names_an_absence(tn_last_error());
}

static int run_suite(const char *name, void (*add)(TCase *)) {
    Suite *suite = suite_create(name);
    TCase *tests = tcase_create(backend->name);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    add(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_NOFORK); /* CUDA does not survive a fork */
    srunner_run_all(runner, CK_ENV);
    const int failures = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **arguments) {
    for (int i = 0; count == 3 && i < COUNT_OF(backends); i++)
        if (strcmp(backends[i].name, arguments[2]) == 0) backend = &backends[i];
    for (int i = 0; backend && i < COUNT_OF(suites); i++) {
        if (strcmp(suites[i].name, arguments[1]) != 0) continue;
        if (!backend_is_absent()) return run_suite(suites[i].name, suites[i].add);
        printf("skipped: %s\n", tn_last_error());
        return EXIT_SKIPPED;
    }
    fputs("usage: tenon_tests SUITE BACKEND\n", stderr);
    return EXIT_FAILURE;
}

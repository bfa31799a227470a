/* Every kernel of the device's registry, asked for by name, against `exact`. */
#include "tests/harness.h"

enum { MOST_KERNELS = 96, MOST_TENSORS = 7, MOST_OUTPUTS = 4 };

typedef struct ProbeTensor {
    const char *name;
    Dims dims;
    tn_dtype dtype; /* if not the probe's */
} ProbeTensor;

/* A call that is shaped to reach some kernels. A new kernel may need a new one. */
typedef struct Probe {
    const char *op;
    ProbeTensor tensors[MOST_TENSORS];
    const char *argument, *value;
    const char *more[4][2]; /* further arguments and values */
    const char *plan;       /* for a kernel that no planner chooses on a CPU */
    Layout layout;
    bool is_exact;     /* its inputs are small integers, and no correct kernel rounds their sums */
    bool is_large;     /* only the GPU has kernels that need it */
    bool is_simulated; /* the host runs its kernel only for a simulated GPU */
} Probe;

static const Probe probes[] = {
    {"add", {{"input", .dims = {1, {999}}}, {"other", .dims = {1, {999}}}}, .is_exact = true},
    {"to", {{"input", .dims = {1, {1000}}}}, "dtype", "float8_e4m3fn", .is_exact = true},
    {"gelu", {{"input", .dims = {1, {999}}}}, .layout = DENSE},
    {"sum", {{"input", .dims = {2, {7, 300}}}}, "dim", "1", .is_exact = true},
    {"prod", {{"input", .dims = {2, {70, 3}}}}, "dim", "1", .is_exact = true},
    {"var", {{"input", .dims = {2, {24, 200}}}}, "dim", "1", .layout = DENSE},
    {"var", {{"input", .dims = {2, {3, 1000}}}}, "dim", "1", .is_large = true},
    {"cumsum", {{"input", .dims = {2, {9, 300}}}}, "dim", "1", .layout = GAPPED, .is_exact = true},
    {"max", {{"input", .dims = {2, {9, 30}}}}, "dim", "1", .is_exact = true},
    {"argsort", {{"input", .dims = {2, {9, 30}}}}, "stable", "true", .is_exact = true},
    {"histc", {{"input", .dims = {1, {99}}}}, "bins", "7", .is_exact = true},
    {"linspace", .argument = "steps", "65", {{"start", "-1"}, {"end", "3"}}, .is_exact = true},
    {"softmax", {{"input", .dims = {2, {1600, 24}}}}, "dim", "1", .layout = DENSE},
    {"softmax", {{"input", .dims = {2, {9, 197}}}}, "dim", "1", .is_large = true},
    {"layer_norm", {{"input", .dims = {2, {9, 200}}}}, "normalized_shape", "200", .layout = DENSE},
    {"add_rms_norm",
     {{"input", .dims = {2, {9, 200}}}, {"residual", .dims = {2, {9, 200}}}},
     .layout = DENSE},
    {"rotary_embedding",
     {{"input", .dims = {2, {9, 32}}}, {"cos", .dims = {1, {16}}}, {"sin", .dims = {1, {16}}}},
     .is_exact = true},
    {"index_copy",
     {{"input", .dims = {2, {3, 8}}},
      {"index", {1, {5}}, TN_INT64},
      {"source", .dims = {2, {5, 8}}}},
     "dim",
     "0",
     .is_exact = true},
    {"_fused_rms_norm_backward",
     {{"grad_out", .dims = {2, {70, 40}}},
      {"input", .dims = {2, {70, 40}}},
      {"rstd", .dims = {2, {70, 1}}}},
     "normalized_shape",
     "40",
     .layout = DENSE},
    {"interpolate", {{"input", .dims = {4, {2, 3, 5, 9}}}}, "size", "12", .is_exact = true},
    {"batch_norm", {{"input", .dims = {3, {32, 4, 64}}}}, "training", "true", .layout = DENSE},
    {"batch_norm", {{"input", .dims = {2, {1100, 60}}}}, "training", "true", .is_large = true},
    {"native_batch_norm_backward",
     {{"grad_out", .dims = {3, {6, 5, 8}}},
      {"input", .dims = {3, {6, 5, 8}}},
      {"weight", .dims = {1, {5}}},
      {"running_mean", .dims = {1, {5}}},
      {"running_var", .dims = {1, {5}}}},
     "train",
     "false",
     .layout = DENSE},
    {"matmul",
     {{"input", .dims = {2, {2, 70}}}, {"other", .dims = {2, {70, 33}}}},
     .is_exact = true},
    /* Whole and partial WMMA tiles, with a K that goes several times round the ring of stages. */
    {"matmul",
     {{"input", .dims = {2, {136, 296}}}, {"other", .dims = {2, {296, 264}}}},
     .is_exact = true,
     .is_large = true},
    {"matmul",
     {{"input", .dims = {2, {20, 200}}}, {"other", .dims = {2, {200, 40}}}},
     .layout = REVERSED,
     .is_exact = true},
    {"linear",
     {{"input", .dims = {2, {1, 70}}}, {"weight", .dims = {2, {9, 70}}}},
     .is_exact = true},
    {"linear",
     {{"input", .dims = {2, {3, 64}}}, {"weight", .dims = {2, {9, 64}}}},
     .is_exact = true,
     .is_large = true},
    {"mixed_linear",
     {{"input", .dims = {2, {3, 64}}}, {"weight", {2, {9, 64}}, TN_INT8}},
     .is_exact = true,
     .is_large = true},
    {"_int_mm",
     {{"input", {2, {24, 40}}, TN_INT8}, {"mat2", {2, {40, 16}}, TN_INT8}},
     .is_exact = true},
    {"_scaled_mm",
     {{"input", {2, {24, 48}}, TN_FLOAT8_E4M3FN},
      {"mat2", {2, {48, 16}}, TN_FLOAT8_E5M2},
      {"scale_a", {1, {1}}, TN_FLOAT32},
      {"scale_b", {1, {1}}, TN_FLOAT32}},
     "out_dtype",
     "float32",
     .is_exact = true},
    {"_grouped_mm",
     {{"input", .dims = {2, {5, 8}}},
      {"mat2", .dims = {3, {1, 8, 16}}},
      {"offs", {1, {1}}, TN_INT32}},
     .is_exact = true},
    {"conv2d",
     {{"input", .dims = {4, {2, 3, 9, 9}}}, {"weight", .dims = {4, {4, 3, 3, 3}}}},
     .layout = DENSE},
    {"conv1d",
     {{"input", .dims = {3, {2, 3, 9}}}, {"weight", .dims = {3, {3, 1, 3}}}},
     "groups",
     "3",
     .is_exact = true},
    {"convolution_backward",
     {{"grad_output", .dims = {4, {2, 4, 5, 6}}},
      {"input", .dims = {4, {2, 3, 7, 8}}},
      {"weight", .dims = {4, {4, 3, 3, 3}}}},
     "output_mask",
     "[false, true, false]",
     .plan = "terms=winograd"},
    {"convolution_backward",
     {{"grad_output", .dims = {4, {9, 4, 3, 6}}},
      {"input", .dims = {4, {9, 2, 5, 7}}},
      {"weight", .dims = {4, {4, 1, 3, 2}}}},
     "groups",
     "2",
     .plan = "terms=by_sample padding=skipped slices=1",
     .is_exact = true},
    {"conv_transpose2d",
     {{"input", .dims = {4, {2, 3, 5, 6}}}, {"weight", .dims = {4, {3, 4, 4, 2}}}},
     "stride",
     "2",
     .is_exact = true},
    {"avg_pool2d", {{"input", .dims = {4, {2, 3, 8, 8}}}}, "kernel_size", "2", .is_exact = true},
    {"avg_pool2d_backward",
     {{"grad_output", .dims = {4, {2, 11, 4, 4}}}, {"input", .dims = {4, {2, 11, 8, 8}}}},
     "kernel_size",
     "2",
     {{"stride", "2"}, {"padding", "0"}, {"ceil_mode", "false"}, {"count_include_pad", "true"}},
     .is_exact = true},
    {"triu", {{"input", .dims = {3, {2, 9, 12}}}}, "diagonal", "1", .is_exact = true},
    {"mse_loss",
     {{"input", .dims = {1, {9999}}}, {"target", .dims = {1, {9999}}}},
     .layout = DENSE},
    {"embedding",
     {{"input", {1, {20}}, TN_INT64}, {"weight", .dims = {2, {3, 7}}}},
     .is_exact = true},
    {"scatter_add",
     {{"input", .dims = {2, {3, 9}}},
      {"index", {2, {4, 9}}, TN_INT64},
      {"src", .dims = {2, {4, 9}}}},
     "dim",
     "0",
     .is_exact = true},
    {"nll_loss",
     {{"input", .dims = {2, {600, 3}}}, {"target", {1, {600}}, TN_INT64}},
     "reduction",
     "none",
     .is_exact = true},
    {"fused_sgd",
     {{"param", .dims = {1, {999}}}, {"grad", .dims = {1, {999}}}},
     "lr",
     "2",
     .is_exact = true},
    {"scaled_dot_product_attention",
     {{"query", .dims = {4, {1, 2, 3, 8}}},
      {"key", .dims = {4, {1, 1, 9, 8}}},
      {"value", .dims = {4, {1, 1, 9, 8}}}},
     .layout = DENSE},
    {"scaled_dot_product_attention",
     {{"query", .dims = {4, {1, 2, 5, 8}}},
      {"key", .dims = {4, {1, 2, 9, 8}}},
      {"value", .dims = {4, {1, 2, 9, 8}}}},
     .is_simulated = true},
    {"scaled_dot_product_attention_backward",
     {{"grad_out", .dims = {4, {1, 2, 5, 8}}},
      {"query", .dims = {4, {1, 2, 5, 8}}},
      {"key", .dims = {4, {1, 2, 9, 8}}},
      {"value", .dims = {4, {1, 2, 9, 8}}}},
     .is_simulated = true},
    {"arange", .argument = "end", "100", .is_exact = true},
};

static tn_tensor *draw_tensor(const Probe *probe, const ProbeTensor *tensor, tn_dtype dtype) {
    const tn_ints shape = ints_of(&tensor->dims);
    const bool is_positive = tensor->dtype == TN_INT64 || tensor->dtype == TN_INT32 ||
                             strcmp(tensor->name, "running_var") == 0;
    double *values = values_of(random_tensor(shape, TN_FLOAT64, DENSE, is_positive ? 0.25 : -2, 2));
    for (int64_t i = 0; probe->is_exact && i < count_of(shape); i++)
        values[i] = tensor->dtype == TN_INT32 ? ceil(values[i]) : round(values[i]);
    return filled(guarded(shape, tensor->dtype ? tensor->dtype : dtype, probe->layout), values);
}

static tn_call *call_on(tn_device on, const Probe *probe, tn_tensor *const *tensors) {
    tn_call *call;
    OK(tn_call_create(&call, probe->op));
    OK(tn_call_set_device(call, on));
    if (probe->argument) OK(tn_call_set(call, probe->argument, probe->value));
    for (int i = 0; i < COUNT_OF(probe->more) && probe->more[i][0]; i++)
        OK(tn_call_set(call, probe->more[i][0], probe->more[i][1]));
    for (int i = 0; tensors[i]; i++) {
        tn_tensor **copy = slot();
        if (on.type == TN_DEVICE_EXACT) OK(tn_to_device(NULL, copy, tensors[i], on));
        if (on.type == TN_DEVICE_SIM) OK(tn_view_on(copy, tensors[i], on));
        OK(tn_call_set_tensor(call, probe->tensors[i].name, *copy ? *copy : tensors[i]));
    }
    return call;
}

static void check_result(const Probe *probe, const char *kernel, const tn_tensor *result,
                         const tn_tensor *truth) {
    const double *values = values_of(result), *truths = values_of(truth);
    const int64_t count = tn_tensor_numel(truth);
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(truths[i]));
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(truth));
    /* A few roundings to the result's dtype, and more in what its sums are taken in. */
    const double relative = 4 * format->epsilon + 32 * tn_dtype_describe(format->opmath)->epsilon;
    const double allowed = probe->is_exact ? 0 : relative * largest;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(values[i] - truths[i]) <= allowed))
            ck_abort_msg("%s by %s in %s: element %ld is %.17g, not %.17g", probe->op, kernel,
                         format->name, i, values[i], truths[i]);
}

typedef struct Coverage {
    const char *name;
    bool was_reached;
    bool is_absent; /* this build or machine lacks its library */
} Coverage;

static const char *watched;
static bool watched_ran;

static void watch(const tn_trace_event *event, void *user) {
    (void)user;
    watched_ran |= strcmp(event->kernel, watched) == 0;
}

static bool lacks_cudnn(void) {
    return strstr(tn_last_error(), "cuDNN 9 does not load") ||
           strstr(tn_last_error(), "built without cuDNN");
}

static void try_kernel(Coverage *kernel, const Probe *probe, const tn_call *call,
                       tn_tensor *const *truths) {
    tn_tensor *results[MOST_OUTPUTS] = {NULL};
    OK(tn_context_set(context, "kernel", watched = kernel->name));
    watched_ran = false;
    const tn_status status = tn_call_run(context, results, call);
    if (status == TN_ERROR_UNSUPPORTED) { /* a kernel that refuses every probe is caught later */
        kernel->is_absent |= strstr(kernel->name, "cudnn") && lacks_cudnn();
        return;
    }
    OK(status);
    kernel->was_reached |= watched_ran;
    for (int i = 0; i < MOST_OUTPUTS; i++) {
        if (watched_ran && truths[i]) check_result(probe, kernel->name, results[i], truths[i]);
        tn_tensor_release(results[i]);
    }
}

static void try_kernels(Coverage *kernels, const Probe *probe, tn_dtype dtype) {
    static const char *const profiles[] = {"native", "torch", "portable", "invariant"};
    /* Of the attention kernels that PyTorch fuses, `cuda` has only the 16-bit ones. */
    if (probe->is_simulated && on_gpu() && tn_dtype_describe(dtype)->size > 2) return;
    tn_tensor *tensors[MOST_TENSORS + 1] = {NULL}, *truths[MOST_OUTPUTS] = {NULL};
    for (int i = 0; i < MOST_TENSORS && probe->tensors[i].name; i++)
        tensors[i] = draw_tensor(probe, &probe->tensors[i], dtype);
    const tn_device on = probe->is_simulated && !on_gpu() ? tn_sim(TN_SIM_H100) : device;
    tn_call *referee = call_on(tn_exact(), probe, tensors), *call = call_on(on, probe, tensors);
    OK(tn_call_run(NULL, truths, referee));
    /* Permitting TF32 opens WMMA to float32, and changes no small integer. */
    OK(tn_context_set(context, "matmul_tf32", probe->is_exact ? "true" : "false"));
    OK(tn_context_set(context, "conv_tf32", "false"));
    tn_plan *plan = NULL;
    if (probe->plan && !on_gpu()) OK(tn_plan_from_text(&plan, probe->plan));
    OK(tn_context_set_plan(context, plan));
    tn_plan_release(plan);
    for (int p = 0; p < COUNT_OF(profiles); p++) {
        OK(tn_context_set(context, "profile", profiles[p]));
        for (Coverage *kernel = kernels; kernel->name; kernel++)
            try_kernel(kernel, probe, call, truths);
    }
    for (int i = 0; i < MOST_OUTPUTS; i++)
        tn_tensor_release(truths[i]);
    tn_call_release(call);
    tn_call_release(referee);
    release_kept();
}

/* No op has this kernel, and `exact` has no numbers to judge it by. See the suite gpu_draw. */
static bool is_outside_the_op_table(const char *kernel) {
    return strcmp(kernel, "gpu_draw") == 0;
}

/* Two kernels need more shared memory than some GPUs have, and one needs float8. One needs
 * more of a CPU than its instruction set promises. */
static bool hardware_can_run(const char *kernel) {
    const tn_device_info *info;
    OK(tn_device_describe(&info, device));
    const int capability = info->compute_capability;
    const bool is_hopper_or_blackwell = capability / 10 == 9 || capability / 10 == 10;
    if (strcmp(kernel, "gemm_bfloat16") == 0) return strstr(info->features, "avx512bf16");
    if (strstr(kernel, "wgmma")) return capability == 90;
    if (strcmp(kernel, "scaled_gemm_cublaslt") == 0) return capability >= 89;
    if (strstr(kernel, "attention") &&
        (strstr(kernel, "mma") || strstr(kernel, "tf32") || strstr(kernel, "cudnn")))
        return capability >= 80;
    if (strcmp(kernel, "mixed_gemm_mma") == 0) return capability >= 80;
    if (strcmp(kernel, "gemm_wmma") == 0) return capability == 80 || is_hopper_or_blackwell;
    return strcmp(kernel, "batch_norm_resident") != 0 || is_hopper_or_blackwell;
}

START_TEST(every_kernel_is_reached_and_agrees_with_exact) {
    Coverage kernels[MOST_KERNELS + 1] = {{0}};
    for (int i = 0;; i++) {
        const tn_kernel_info *info;
        OK(tn_kernel_at(context, &info, device, i));
        if (!info) break;
        ck_assert_int_lt(i, MOST_KERNELS);
        kernels[i].name = info->name;
    }
    ck_assert_ptr_nonnull(kernels[0].name);
    OK(tn_context_set_tracer(context, watch, NULL));
    for (int p = 0; p < COUNT_OF(probes); p++)
        for (int d = 0; d < FLOAT_DTYPES && (on_gpu() || !probes[p].is_large); d++)
            try_kernels(kernels, &probes[p], dtypes[d]);
    for (const Coverage *kernel = kernels; kernel->name; kernel++)
        ck_assert_msg(kernel->was_reached || kernel->is_absent ||
                          is_outside_the_op_table(kernel->name) || !hardware_can_run(kernel->name),
                      "no probe reaches the kernel %s", kernel->name);
}
END_TEST

START_TEST(a_requested_kernel_replaces_the_default_or_refuses) {
    const tn_tensor *row = random_tensor(TN_INTS(1, 8), TN_FLOAT16, DENSE, 0, 1),
                    *square = random_tensor(TN_INTS(8, 8), TN_FLOAT16, DENSE, 0, 1);
    const char *usual = on_gpu() ? "gemm_cublas" : "gemm_thin",
               *other = on_gpu() ? "gemm_wmma_two_stages" : "gemm_packed",
               *unfit = on_gpu() ? "gemm_cublas_int8" : "gemm_thin";
    OK(tn_context_set(context, "gemm", "cublas"));
    OK(tn_context_set(context, "kernel", other));
    OK(tn_matmul(context, slot(), row, square));
    ck_assert_str_eq(last_kernel.kernel, other);

    OK(tn_context_set(context, "kernel", unfit));
    FAILS(tn_matmul(context, slot(), square, square), TN_ERROR_UNSUPPORTED, unfit);
    OK(tn_add(context, slot(), square, square, 1));

    OK(tn_context_set(context, "kernel", "auto"));
    OK(tn_matmul(context, slot(), row, square));
    ck_assert_str_eq(last_kernel.kernel, usual);
}
END_TEST

START_TEST(the_setting_takes_only_registered_names) {
    char value[32];
    OK(tn_context_set(context, "kernel", "gemm_thin"));
    FAILS(tn_context_set(context, "kernel", "gemm_thinn"), TN_ERROR_ARGUMENT, "'gemm_thin'");
    OK(tn_context_get(context, value, sizeof value, "kernel"));
    ck_assert_str_eq(value, "gemm_thin");
    OK(tn_context_get(NULL, value, sizeof value, "kernel"));
    ck_assert_str_eq(value, "auto");
}
END_TEST

void add_registry_tests(TCase *tests) {
    tcase_add_test(tests, every_kernel_is_reached_and_agrees_with_exact);
    tcase_add_test(tests, a_requested_kernel_replaces_the_default_or_refuses);
    tcase_add_test(tests, the_setting_takes_only_registered_names);
}

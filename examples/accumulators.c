/* One float32 batch norm, accumulated in double and in float, on the CPU and on a GPU if there is
 * one. Each result is compared with the first, and with the same op in float64. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

enum { BATCH = 16, CHANNELS = 8, SIDE = 32, COUNT = BATCH * CHANNELS * SIDE * SIDE, MEAN = 1000 };

static float input[COUNT];
static double truth[COUNT], baseline[COUNT], result[COUNT];

static void check(tn_status status) {
    if (status == TN_OK) return;
    fprintf(stderr, "%s\n", tn_last_error());
    exit(EXIT_FAILURE);
}

static void normalise(double *output, tn_device device, tn_dtype dtype, const char *accumulator) {
    tn_context *context;
    tn_tensor *floats, *x = NULL, *y = NULL;
    check(tn_context_create(&context));
    check(tn_context_set(context, "accumulator", accumulator));
    check(tn_from_host(context, &floats, input, TN_INTS(BATCH, CHANNELS, SIDE, SIDE), TN_FLOAT32,
                       device));
    check(tn_to(context, &x, floats, dtype));
    check(tn_batch_norm(context, &y, x, NULL, NULL, NULL, NULL, true, 0.1, 1e-5));
    check(tn_to_host(context, output, COUNT * sizeof *output, y, TN_FLOAT64));
    tn_tensor_release(floats);
    tn_tensor_release(x);
    tn_tensor_release(y);
    tn_context_release(context);
}

static void report(tn_device device, tn_dtype accumulator) {
    normalise(result, device, TN_FLOAT32, tn_dtype_name(accumulator));
    double error = 0;
    int differing = 0;
    for (int i = 0; i < COUNT; i++) {
        error = fmax(error, fabs(result[i] - truth[i]));
        differing += result[i] != baseline[i];
    }
    const tn_device_info *info;
    check(tn_device_describe(&info, device));
    const bool is_default = accumulator == tn_acc_type(TN_FLOAT32, device.type);
    printf("%-8s %-8s %-10s %13.2e %12.1f%%\n", info->name, tn_dtype_name(accumulator),
           is_default ? "(default)" : "", error, 100.0 * differing / COUNT);
}

int main(void) {
    /* Far from zero, a float has few digits left for the mean's fraction. */
    for (int i = 0; i < COUNT; i++)
        input[i] = (float)(MEAN + sin((double)i * i));
    normalise(truth, tn_cpu(), TN_FLOAT64, "float64");
    normalise(baseline, tn_cpu(), TN_FLOAT32, "float64");

    printf("batch_norm of float32[%d, %d, %d, %d], values %d +- 1\n\n", BATCH, CHANNELS, SIDE, SIDE,
           MEAN);
    printf("%-8s %-19s %13s %13s\n", "device", "accumulator", "largest error", "unlike row 1");
    report(tn_cpu(), TN_FLOAT64);
    report(tn_cpu(), TN_FLOAT32);
    int gpus;
    if (tn_device_count(&gpus, TN_DEVICE_CUDA) == TN_OK) {
        report(tn_cuda(0), TN_FLOAT64);
        report(tn_cuda(0), TN_FLOAT32);
    } else {
        printf("\n(%s)\n", tn_last_error());
    }
    return EXIT_SUCCESS;
}

/* tenon info */
#include "tools/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_dtypes(void) {
    printf("%-13s %5s %8s %8s %9s %15s %10s %10s\n", "dtype", "bytes", "exponent", "mantissa",
           "epsilon", "smallest normal", "lowest", "highest");
    const tn_dtype_info *info;
    for (tn_dtype dtype = TN_FLOAT64; (info = tn_dtype_describe(dtype)); dtype++) {
        if (info->kind == TN_KIND_FLOAT)
            printf("%-13s %5d %8d %8d %9.3g %15.3g", info->name, info->size, info->exponent_bits,
                   info->mantissa_bits, info->epsilon, info->smallest_normal);
        else
            printf("%-13s %5d %8s %8s %9s %15s", info->name, info->size, "-", "-", "-", "-");
        const int digits = info->highest < 1e5 ? 5 : 3;
        printf(" %10.*g %10.*g\n", digits, info->lowest, digits, info->highest);
    }
}

static void print_accumulators(void) {
    printf("%-13s %-9s %-13s %s\n", "dtype", "opmath", "acc_type cpu", "acc_type cuda");
    for (tn_dtype dtype = TN_FLOAT64; tn_dtype_describe(dtype); dtype++)
        printf("%-13s %-9s %-13s %s\n", tn_dtype_name(dtype),
               tn_dtype_name(tn_dtype_describe(dtype)->opmath),
               tn_dtype_name(tn_acc_type(dtype, TN_DEVICE_CPU)),
               tn_dtype_name(tn_acc_type(dtype, TN_DEVICE_CUDA)));
}

static void print_device(tn_device device) {
    const tn_device_info *info;
    check(tn_device_describe(&info, device));
    const bool is_gpu = device.type != TN_DEVICE_CPU;
    printf("%s: %s\n  %d %s, %.1f GiB of memory, %.0f MiB of cache\n", info->name, info->model,
           info->processors, is_gpu ? "SMs" : "cores", (double)info->memory_bytes / 0x1p30,
           (double)info->cache_bytes / 0x1p20);
    if (is_gpu)
        printf("  compute capability %d.%d, FP64:FP32 rate 1:%d\n", info->compute_capability / 10,
               info->compute_capability % 10, info->fp32_per_fp64);
    printf("  %s: %s\n", is_gpu ? "tensor cores" : "features", info->features);
}

static void print_overview(void) {
    printf("Tenon %s\n\n", tn_version());
    print_dtypes();
    putchar('\n');
    print_accumulators();
    putchar('\n');
    print_device(tn_cpu());
    int gpus = 0;
    if (tn_device_count(&gpus, TN_DEVICE_CUDA) != TN_OK) printf("cuda: %s\n", tn_last_error());
    for (int i = 0; i < gpus; i++)
        print_device(tn_cuda(i));
    check(tn_device_count(&gpus, TN_DEVICE_SIM));
    for (int i = 0; i < gpus; i++)
        print_device(tn_sim((tn_sim_gpu)i));
}

static void print_ops(void) {
    const tn_op_info *op;
    for (int i = 0; (op = tn_op_at(i)); i++) {
        printf("%s(", op->name);
        const tn_param_info *param;
        for (int p = 0; (param = tn_op_param(op, p)); p++) {
            printf("%s%s", p ? ", " : "", param->name);
            if (param->default_value) printf("=%s", param->default_value);
        }
        printf(")\n    %s\n", op->summary);
    }
}

static const char *rounding_text(const tn_op_info *op) {
    switch (op->rounding) {
    case TN_MOVES_VALUES: return "never";
    case TN_SELECTS_VALUES:
    case TN_SELECTS_INDEX: return "selects";
    case TN_ROUNDS_ONCE: return "once";
    case TN_ROUNDS: return "yes";
    case TN_ROUNDING_UNSTATED: break;
    }
    return "unknown";
}

static const char *autocast_text(tn_autocast_policy policy) {
    switch (policy) {
    case TN_CAST_NEVER: return "-";
    case TN_CAST_TO_16_BITS: return "16-bit";
    case TN_CAST_TO_FLOAT32: return "float32";
    case TN_CAST_UNSTATED: break;
    }
    return "unknown";
}

/* Without the renamed arguments. */
static void print_aten_names(const char *aten) {
    if (!*aten) fputs("-", stdout);
    while (*aten) {
        printf("%.*s", (int)strcspn(aten, "(|"), aten);
        aten += strcspn(aten, "|");
        if (*aten == '|') {
            fputs(", ", stdout);
            aten++;
        }
    }
}

static void print_aten(void) {
    static const char columns[] = "%-29s %-8s %-13s %-14s ";
    printf(columns, "op", "rounds", "cpu autocast", "cuda autocast");
    puts("ATen ops");
    const tn_op_info *op;
    for (int i = 0; (op = tn_op_at(i)); i++) {
        printf(columns, op->name, rounding_text(op), autocast_text(op->autocast_on_cpu),
               autocast_text(op->autocast_on_cuda));
        print_aten_names(op->aten);
        putchar('\n');
    }
}

static void print_settings(void) {
    const tn_setting_info *setting;
    for (int i = 0; (setting = tn_setting_at(i)); i++) {
        Label value;
        check(tn_context_get(NULL, value.chars, sizeof value.chars, setting->name));
        printf("%s=%s (default %s)\n    %s\n", setting->name,
               setting->values ? setting->values : "N", value.chars, setting->summary);
    }
}

static void print_kernels_of(tn_device device, const char *title) {
    const tn_kernel_info *kernel;
    if (tn_kernel_at(NULL, &kernel, device, 0) != TN_OK) {
        printf("%s: %s\n", title, tn_last_error());
        return;
    }
    printf("%s:\n", title);
    for (int i = 1; kernel; i++) {
        printf("  %-21s %s\n", kernel->name, kernel->summary);
        check(tn_kernel_at(NULL, &kernel, device, i));
    }
}

static void print_kernels(void) {
    print_kernels_of(tn_cpu(), "cpu and the simulated GPUs");
    print_kernels_of(tn_cuda(0), "cuda");
    print_kernels_of(tn_exact(), "exact");
}

static const char *label_of(tn_fidelity fidelity) {
    return fidelity == TN_IMITATES_NOTHING ? "-" : tn_fidelity_name(fidelity);
}

static void print_fidelity(void) {
    printf("%-12s %-12s %-12s %s\n", "cpu", "sim:h100", "cuda",
           "calls of PyTorch " TN_PYTORCH_VERSION);
    const tn_claim *claim;
    for (int i = 0; (claim = tn_claim_at(i)); i++)
        printf("%-12s %-12s %-12s %s\n", label_of(claim->on_cpu), label_of(claim->on_sim),
               label_of(claim->on_cuda), claim->calls);
}

static void print_plan_fields(void) {
    const tn_plan_field_info *field;
    for (int i = 0; (field = tn_plan_field_at(i)); i++)
        printf("%s=%s\n    %s\n", field->name, field->values ? field->values : "N", field->summary);
}

int command_info(const Options *options) {
    const char *topic = options->word_count == 1 ? options->words[0] : "";
    if (options->word_count == 0)
        print_overview();
    else if (strcmp(topic, "ops") == 0)
        print_ops();
    else if (strcmp(topic, "aten") == 0)
        print_aten();
    else if (strcmp(topic, "settings") == 0)
        print_settings();
    else if (strcmp(topic, "kernels") == 0)
        print_kernels();
    else if (strcmp(topic, "plans") == 0)
        print_plan_fields();
    else if (strcmp(topic, "fidelity") == 0)
        print_fidelity();
    else
        die("info takes 'ops', 'aten', 'settings', 'kernels', 'plans', 'fidelity' or nothing");
    return EXIT_SUCCESS;
}

#include "tools/demo/demos.h"
#include "tools/demo/gpu_code.h"
#include "tools/demo/host_loop.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef struct HalfArrays {
    uint16_t a[HOST_LOOP_LENGTH], b[HOST_LOOP_LENGTH], y[HOST_LOOP_LENGTH];
} HalfArrays;

#if defined(__FLT16_MANT_DIG__) && !defined(__F16C__)
__extension__ typedef _Float16 Half;

/* Built for any x86-64, the compiler calls its library for every conversion. Every aarch64 has
 * instructions for them. */
static void multiply_halves(void *data) {
    HalfArrays *arrays = data;
    for (int i = 0; i < HOST_LOOP_LENGTH; i++) {
        Half a, b;
        memcpy(&a, &arrays->a[i], sizeof a);
        memcpy(&b, &arrays->b[i], sizeof b);
        const Half y = (Half)((float)a * (float)b);
        memcpy(&arrays->y[i], &y, sizeof y);
    }
}
static void (*const multiply_in_c)(void *) = multiply_halves;
#else
static void (*const multiply_in_c)(void *) = NULL;
#endif

#ifdef __x86_64__
__attribute__((target("avx,f16c"))) static void multiply_with_f16c(void *data) {
    HalfArrays *arrays = data;
    for (int i = 0; i < HOST_LOOP_LENGTH; i += 8) {
        const __m256 a = _mm256_cvtph_ps(_mm_loadu_si128((const void *)&arrays->a[i])),
                     b = _mm256_cvtph_ps(_mm_loadu_si128((const void *)&arrays->b[i]));
        _mm_storeu_si128((void *)&arrays->y[i],
                         _mm256_cvtps_ph(_mm256_mul_ps(a, b), _MM_FROUND_TO_NEAREST_INT));
    }
}

static bool has_f16c(void) {
    const tn_device_info *info;
    check(tn_device_describe(&info, tn_cpu()));
    return strstr(info->features, "avx2") && strstr(info->features, "f16c");
}
#endif

/* Returns the time for each element, or 0 if there is no `loop`. */
static double print_row(DemoEnv *env, const char *what, void (*loop)(void *), HalfArrays *arrays,
                        const tn_tensor *on_gpu) {
    if (!loop) {
        printf("  %-24s not on this processor, or not in this build\n", what);
        return 0;
    }
    memset(arrays->y, 0, sizeof arrays->y);
    const double nanoseconds = nanoseconds_per_element(loop, arrays);
    tn_tensor **y = env_slot(env);
    check(tn_from_host(NULL, y, arrays->y, TN_INTS(HOST_LOOP_LENGTH), TN_FLOAT16, tn_cpu()));
    printf("  %-24s %12.2f %15.1f%%\n", what, nanoseconds, percent_unequal(*y, on_gpu));
    return nanoseconds;
}

static const char kernels[] =
    "#include <cuda_fp16.h>\n"
    "template <int COUNT, typename T> __device__ void multiply(T *a, const T *b) {\n"
    "    for (int i = 0; i < COUNT; i++) a[i] = a[i] * b[i];\n"
    "}\n"
    "extern \"C\" __global__ void singly(__half *a, __half *b) { multiply<8>(a, b); }\n"
    "extern \"C\" __global__ void in_pairs(__half2 *a, __half2 *b) { multiply<4>(a, b); }\n";

static void print_instructions(const Compilation *ptx, const char *type, const char *kernel) {
    printf("  %-24s %15d %8d %8d\n", type, count_in_kernel(ptx, kernel, "mul.f16"),
           count_in_kernel(ptx, kernel, "ld.global"), count_in_kernel(ptx, kernel, "st.global"));
}

static void print_gpu_side(const DemoEnv *env) {
    print_paragraph("A GPU does multiply in float16, and its 32-bit registers hold two values. "
                    "__half2 works on both with one instruction, where __half leaves one idle.");
    Compilation ptx;
    if (!compile_for_gpu(&ptx, env, "-ptx", kernels, "Counts of the GPU's instructions")) return;
    printf("\n  %-24s %15s %8s %8s\n", "PTX for 8 products", "multiplications", "loads", "stores");
    print_instructions(&ptx, "__half", "singly");
    print_instructions(&ptx, "__half2", "in_pairs");
    print_paragraph("These kernels are compiled, and not timed.");
    compilation_release(&ptx);
}

void demo_half(DemoEnv *env) {
    const tn_tensor *a = env_uniform(env, TN_INTS(HOST_LOOP_LENGTH), -4, 4, TN_FLOAT16),
                    *b = env_uniform(env, TN_INTS(HOST_LOOP_LENGTH), -4, 4, TN_FLOAT16);
    HalfArrays arrays;
    check(tn_to_host(NULL, arrays.a, sizeof arrays.a, a, TN_FLOAT16));
    check(tn_to_host(NULL, arrays.b, sizeof arrays.b, b, TN_FLOAT16));
    tn_tensor **on_gpu = env_slot(env);
    check(tn_mul(NULL, on_gpu, env_copy(env, a, env->gpu), env_copy(env, b, env->gpu)));

    print_paragraph("Most x86 processors have no float16 arithmetic: they widen to float, compute "
                    "and round back. Unless it is built with -mf16c, C's _Float16 converts in "
                    "software. Here are %d products on this CPU:",
                    HOST_LOOP_LENGTH);
    printf("\n  %-24s %12s %16s\n", "conversions", "ns for each", "unlike the GPU");
#ifdef __x86_64__
    const double software =
        print_row(env, "_Float16, in software", multiply_in_c, &arrays, *on_gpu);
    const double hardware = print_row(env, "F16C, 8 at a time",
                                      has_f16c() ? multiply_with_f16c : NULL, &arrays, *on_gpu);
    if (software > 0 && hardware > 0)
        print_paragraph("Software takes %.0f times as long.", software / hardware);
#else
    print_row(env, "_Float16, in hardware", multiply_in_c, &arrays, *on_gpu);
    print_paragraph("This is an Arm processor, which always converts in hardware.");
#endif
    print_gpu_side(env);
}

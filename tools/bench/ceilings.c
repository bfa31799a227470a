#include "tools/bench/ceilings.h"

#include "tools/bench/workloads.h"

#include <immintrin.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Copy {
    const tn_context *context;
    tn_tensor *to, *from;
} Copy;

static void run_copy(const void *job) {
    const Copy *copy = job;
    check(tn_copy(copy->context, copy->to, copy->from));
}

double copy_bandwidth(const Stopwatch *stopwatch, const tn_context *context, tn_device device) {
    const int64_t count = device.type != TN_DEVICE_CUDA ? 1 << 26 : 1 << 28;
    Copy copy = {context, .from = random_tensor(TN_INTS(count), TN_FLOAT32, device)};
    check(tn_empty(context, &copy.to, TN_INTS(count), TN_FLOAT32, device));
    const double seconds = median_seconds(stopwatch, run_copy, &copy);
    tn_tensor_release(copy.to);
    tn_tensor_release(copy.from);
    return 2.0 * (double)count * sizeof(float) / seconds;
}

/* Each loop keeps CHAINS independent multiply-adds going. The empty asm stops the compiler from
 * merging or dropping them. */
enum { CHAINS = 12, ROUNDS = 4000000 };

static void *spin_scalar(void *unused) {
    __m128d chains[CHAINS] = {{0}};
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            chains[i] = _mm_add_pd(_mm_mul_pd(chains[i], _mm_set1_pd(0.3)), _mm_set1_pd(0.3));
            __asm__ volatile("" : "+x"(chains[i]));
        }
    }
    return unused;
}

__attribute__((target("avx2,fma"))) static void *spin_avx2(void *unused) {
    __m256d chains[CHAINS] = {{0}};
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            chains[i] = _mm256_fmadd_pd(chains[i], _mm256_set1_pd(0.3), _mm256_set1_pd(0.3));
            __asm__ volatile("" : "+x"(chains[i]));
        }
    }
    return unused;
}

__attribute__((target("avx512f"))) static void *spin_avx512(void *unused) {
    __m512d chains[CHAINS] = {{0}};
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) {
            chains[i] = _mm512_fmadd_pd(chains[i], _mm512_set1_pd(0.3), _mm512_set1_pd(0.3));
            __asm__ volatile("" : "+v"(chains[i]));
        }
    }
    return unused;
}

typedef struct Spin {
    void *(*loop)(void *);
    int vector_bytes;
    int threads;
} Spin;

static void run_spin(const void *job) {
    const Spin *spin = job;
    pthread_t *threads = allocate(spin->threads, sizeof *threads);
    for (int i = 1; i < spin->threads; i++)
        if (pthread_create(&threads[i], NULL, spin->loop, NULL) != 0)
            die("cannot start %d threads", spin->threads);
    spin->loop(NULL);
    for (int i = 1; i < spin->threads; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static int thread_count(const tn_context *context) {
    Label setting;
    const tn_device_info *info;
    check(tn_context_get(context, setting.chars, sizeof setting.chars, "threads"));
    check(tn_device_describe(&info, tn_cpu()));
    const int threads = (int)strtol(setting.chars, NULL, 10);
    return threads > 0 ? threads : info->processors;
}

/* A vector instruction takes as long on floats as on doubles, so one loop serves both. */
double cpu_peak_flops(const Stopwatch *stopwatch, const tn_context *context, const char *isa,
                      tn_dtype accumulator) {
    Spin spin = {spin_scalar, 16, thread_count(context)};
    if (strcmp(isa, "avx2") == 0) spin = (Spin){spin_avx2, 32, spin.threads};
    if (strcmp(isa, "avx512") == 0) spin = (Spin){spin_avx512, 64, spin.threads};
    const double lanes = (double)spin.vector_bytes / tn_dtype_describe(accumulator)->size;
    return 2 * lanes * CHAINS * ROUNDS * spin.threads / median_seconds(stopwatch, run_spin, &spin);
}

#include "runtime/host.h"

#include "runtime/text.h"

#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static struct {
    tn_device_info info;
    Isa isa;
    unsigned brand[13];
    Text features;
    atomic_bool is_probed;
} host;

static bool note_feature(const char *name, bool present) {
    if (present) text_append(&host.features, " %s", name);
    return present;
}

static Isa probe_isa(void) {
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    __builtin_cpu_init();
    text_append(&host.features, "sse2");
    bool avx2 = note_feature("avx2", __builtin_cpu_supports("avx2"));
    avx2 &= note_feature("fma", __builtin_cpu_supports("fma"));
    avx2 &= note_feature("f16c", ecx & bit_F16C);
    bool avx512 = note_feature("avx512f", __builtin_cpu_supports("avx512f"));
    avx512 &= note_feature("avx512bw", __builtin_cpu_supports("avx512bw"));
    avx512 &= note_feature("avx512dq", __builtin_cpu_supports("avx512dq"));
    avx512 &= note_feature("avx512vl", __builtin_cpu_supports("avx512vl"));
    return !avx2 ? ISA_SCALAR : avx512 ? ISA_AVX512 : ISA_AVX2;
}

static const char *probe_model(void) {
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *words = &host.brand[4 * leaf];
        __get_cpuid(0x80000002 + (unsigned)leaf, &words[0], &words[1], &words[2], &words[3]);
    }
    char *model = (char *)host.brand;
    for (size_t end = strlen(model); end > 0 && model[end - 1] == ' '; end--)
        model[end - 1] = '\0';
    return model + strspn(model, " ");
}

/* A container may see every core of its host, yet be throttled to a few. */
static int64_t cores_within_quota(int64_t cores) {
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file) return cores;
    char line[64];
    if (fgets(line, sizeof line, file)) {
        char *rest;
        const int64_t quota = strtoll(line, &rest, 10), period = strtoll(rest, NULL, 10);
        if (quota > 0 && period > 0) cores = min_i64(cores, ceil_div(quota, period));
    }
    fclose(file);
    return cores;
}

static int probe_cores(void) {
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    return (int)max_i64(
        1, cores_within_quota(known ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN)));
}

static void probe_host(void) {
    host.isa = (Isa)min_i64(probe_isa(), ISA_AUTO + TENON_ISA_COUNT);
    host.info = (tn_device_info){
        .name = "cpu",
        .model = probe_model(),
        .features = host.features.chars,
        .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
        .cache_bytes = max_i64(sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)),
        .processors = probe_cores(),
        .fp32_per_fp64 = 2,
    };
    host.is_probed = true;
}

/* Every launch comes here, so the flag spares it a call. */
static void ensure_probed(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!host.is_probed) pthread_once(&once, probe_host);
}

Isa host_best_isa(void) {
    ensure_probed();
    return host.isa;
}

int host_core_count(void) {
    ensure_probed();
    return host.info.processors;
}

tn_status count_one(int *count) {
    *count = 1;
    return TN_OK;
}

static tn_status host_describe(const tn_device_info **info, int index) {
    (void)index;
    ensure_probed();
    *info = &host.info;
    return TN_OK;
}

static tn_status host_allocate(void **data, int index, size_t bytes) {
    (void)index;
    const bool huge = bytes >= 2 * (size_t)HUGE_PAGE;
    if (posix_memalign(data, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0) return OUT_OF_MEMORY();
    if (huge) madvise(*data, bytes, MADV_HUGEPAGE); /* fewer faults and TLB misses, if granted */
    return TN_OK;
}

static void host_free(int index, void *data) {
    (void)index;
    free(data);
}

const Driver host_driver = {
    .count = count_one, .describe = host_describe, .allocate = host_allocate, .free = host_free};

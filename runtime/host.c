#include "runtime/host.h"

#include "runtime/architecture.h"
#include "runtime/system.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

static struct {
    tn_device_info info;
    HostIsa best_isa;
    Text features;
    atomic_bool is_probed;
} host;

static void probe_host(void) {
    host.best_isa = (HostIsa)min_i64(probe_isa(&host.features), TENON_ISA_COUNT - 1);
    host.info = (tn_device_info){
        .name = "cpu",
        .model = probe_model(),
        .features = host.features.chars,
        .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
        .cache_bytes = system_cache_bytes(),
        .processors = system_core_count(),
        .fp32_per_fp64 = 2,
    };
    host.is_probed = true;
}

/* Every launch comes here, so the flag spares it a call. */
static void ensure_probed(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!host.is_probed) pthread_once(&once, probe_host);
}

tn_status host_choose_isa(HostIsa *isa, Isa setting, bool imitates) {
    static const char *const names[] = {
        [ISA_AVX2] = "avx2", [ISA_AVX512] = "avx512", [ISA_NEON] = "neon"};
    ensure_probed();
    *isa = setting == ISA_SCALAR ? HOST_ISA_BASELINE : host.best_isa;
    if (setting == ISA_AUTO || setting == ISA_SCALAR) return TN_OK;
    for (HostIsa candidate = 0; candidate <= host.best_isa; candidate++) {
        if (strcmp(host_isa_traits[candidate].name, names[setting]) != 0) continue;
        *isa = candidate;
        return TN_OK;
    }
    if (imitates) return TN_OK;
    return FAIL(TN_ERROR_UNSUPPORTED, "this CPU or build lacks %s; the best is %s", names[setting],
                host_isa_traits[host.best_isa].name);
}

Isa imitated_isa(Isa setting) {
    ensure_probed();
    return setting == ISA_AUTO ? host_isa_traits[host.best_isa].default_imitated : setting;
}

bool host_fuses(void) {
    ensure_probed();
    return host_isa_traits[host.best_isa].fuses;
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
    if (huge) system_prefer_huge_pages(*data, bytes);
    return TN_OK;
}

static void host_free(int index, void *data) {
    (void)index;
    free(data);
}

const Driver host_driver = {
    .count = count_one, .describe = host_describe, .allocate = host_allocate, .free = host_free};

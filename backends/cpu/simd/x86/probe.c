/* runtime/architecture.h for x86-64. */
#include "runtime/architecture.h"

#include <cpuid.h>
#include <emmintrin.h>
#include <string.h>

enum { SSE2, AVX2, AVX512 };

const HostIsaTraits host_isa_traits[] = {
    [SSE2] = {"scalar", .fuses = false, .default_imitated = ISA_SCALAR},
    [AVX2] = {"avx2", .fuses = true, .default_imitated = ISA_AVX2},
    [AVX512] = {"avx512", .fuses = true, .default_imitated = ISA_AVX512},
};

static bool note_feature(Text *features, const char *name, bool present) {
    if (present) text_append(features, " %s", name);
    return present;
}

HostIsa probe_isa(Text *features) {
    unsigned eax, ebx, ecx = 0, edx;
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    __builtin_cpu_init();
    text_append(features, "sse2");
    bool avx2 = note_feature(features, "avx2", __builtin_cpu_supports("avx2"));
    avx2 &= note_feature(features, "fma", __builtin_cpu_supports("fma"));
    avx2 &= note_feature(features, "f16c", ecx & bit_F16C);
    bool avx512 = note_feature(features, "avx512f", __builtin_cpu_supports("avx512f"));
    avx512 &= note_feature(features, "avx512bw", __builtin_cpu_supports("avx512bw"));
    avx512 &= note_feature(features, "avx512dq", __builtin_cpu_supports("avx512dq"));
    avx512 &= note_feature(features, "avx512vl", __builtin_cpu_supports("avx512vl"));
    note_feature(features, "avx512bf16", __builtin_cpu_supports("avx512bf16"));
    note_feature(features, "avx512vnni", __builtin_cpu_supports("avx512vnni"));
    return !avx2 ? SSE2 : avx512 ? AVX512 : AVX2;
}

const char *probe_model(void) {
    static unsigned brand[13];
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *words = &brand[4 * leaf];
        __get_cpuid(0x80000002 + (unsigned)leaf, &words[0], &words[1], &words[2], &words[3]);
    }
    char *model = (char *)brand;
    for (size_t end = strlen(model); end > 0 && model[end - 1] == ' '; end--)
        model[end - 1] = '\0';
    return model + strspn(model, " ");
}

void spin_pause(void) {
    _mm_pause();
}

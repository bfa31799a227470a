/* simd/peak.h for aarch64. */
#include "backends/cpu/simd/peak.h"

#include <arm_neon.h>
#include <stddef.h>

/* The widest cores start four multiply-adds in a cycle, and each takes four cycles. So PEAK_CHAINS
 * would not fill them, and one pass of the loop does two rounds side by side. */
enum { CHAINS = 2 * PEAK_CHAINS };

/* The empty asm stops the compiler from merging or dropping the chains. */
static void *spin_neon(void *rounds) {
    float64x2_t chains[CHAINS] = {{0}};
    for (int left = *(const int *)rounds; left > 0; left -= 2) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) {
            chains[i] = vfmaq_f64(chains[i], vdupq_n_f64(0.3), vdupq_n_f64(0.3));
            __asm__ volatile("" : "+w"(chains[i]));
        }
    }
    return NULL;
}

PeakLoop peak_loop(const char *isa) {
    (void)isa;
    return (PeakLoop){spin_neon, sizeof(float64x2_t)};
}

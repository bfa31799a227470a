/* runtime/float_mode.h for x86-64. This file stays out of link-time optimisation: if these
 * functions were inlined, the compiler could move arithmetic across a change of mode. */
#include "runtime/float_mode.h"

#include <fenv.h>
#include <xmmintrin.h>

/* The x87 computes float80, and its rounding mode is the one that strtod and printf follow. */
typedef union FloatState {
    struct {
        unsigned sse : 16;
        unsigned x87_flags : 6, x87_masks : 6;
        unsigned x87_modes : 4; /* precision and rounding */
    };
    unsigned packed;
} FloatState;

enum { X87_MODES_SHIFT = 8, X87_RESERVED = 0x40 };

static FloatState read_state(void) {
    uint16_t control, status;
    __asm__ volatile("fnstcw %0; fnstsw %1" : "=m"(control), "=a"(status));
    return (FloatState){.sse = _mm_getcsr() & 0xffffU,
                        .x87_flags = status & 0x3fU,
                        .x87_masks = control & 0x3fU,
                        .x87_modes = (unsigned)control >> X87_MODES_SHIFT & 0xfU};
}

/* Writing is slow, so each unit is left alone if it already agrees. */
static void change_state(FloatState from, FloatState to) {
    if (from.sse != to.sse) _mm_setcsr(to.sse);
    from.sse = to.sse;
    if (from.packed == to.packed) return;
    fenv_t x87;
    __asm__ volatile("fnstenv %0" : "=m"(x87));
    x87.__control_word = (uint16_t)(to.x87_modes << X87_MODES_SHIFT | X87_RESERVED | to.x87_masks);
    x87.__status_word = (uint16_t)((x87.__status_word & ~UINT8_MAX) | to.x87_flags);
    __asm__ volatile("fldenv %0" : : "m"(x87));
}

unsigned float_mode_enter(void) {
    enum { ALL_MASKED = 0x3f, EXTENDED_TO_NEAREST = 3 };
    const FloatState callers = read_state();
    change_state(callers, (FloatState){.sse = _MM_MASK_MASK | (callers.sse & _MM_EXCEPT_MASK),
                                       .x87_flags = callers.x87_flags,
                                       .x87_masks = ALL_MASKED,
                                       .x87_modes = EXTENDED_TO_NEAREST});
    return callers.packed;
}

void float_mode_leave(unsigned saved) {
    change_state(read_state(), (FloatState){.packed = saved});
}

/* runtime/float_mode.h for aarch64. This file stays out of link-time optimisation: if these
 * functions were inlined, the compiler could move arithmetic across a change of mode. */
#include "runtime/float_mode.h"

/* The control register holds the modes, and all zeros is IEEE 754's default: rounding to nearest,
 * subnormals, NaN payloads kept, and no traps. The status register holds the exception flags. */
typedef union FloatState {
    struct {
        unsigned flags : 8, modes : 24;
    };
    unsigned packed;
} FloatState;

/* The control register defines its bits 0 to 2 and 8 to 26. Closing the gap makes them fit. */
enum { LOW_MODES = 0x7, MODES_GAP = 5 };

static FloatState read_state(uint64_t *status) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(*status));
    return (FloatState){.flags = *status & UINT8_MAX,
                        .modes = ((control & LOW_MODES) | control >> MODES_GAP) & 0xffffff};
}

static void write_modes(uint64_t modes) {
    const uint64_t control = (modes & LOW_MODES) | (modes & ~(uint64_t)LOW_MODES) << MODES_GAP;
    __asm__ volatile("msr fpcr, %0" : : "r"(control));
}

/* Writing is slow, so a register is left alone if it already agrees. */
unsigned float_mode_enter(void) {
    uint64_t status;
    const FloatState callers = read_state(&status);
    if (callers.modes) write_modes(0);
    return callers.packed;
}

void float_mode_leave(unsigned saved) {
    uint64_t status;
    const FloatState ours = read_state(&status), callers = {.packed = saved};
    if (ours.modes != callers.modes) write_modes(callers.modes);
    if (ours.flags != callers.flags)
        __asm__ volatile("msr fpsr, %0" : : "r"((status & ~(uint64_t)UINT8_MAX) | callers.flags));
}

/* runtime/architecture.h for aarch64. */
#include "runtime/architecture.h"
#include "runtime/system.h"

const HostIsaTraits host_isa_traits[] = {{"neon", .fuses = true, .default_imitated = ISA_NEON}};

HostIsa probe_isa(Text *features) {
    text_append(features, "neon");
    return HOST_ISA_BASELINE;
}

/* Only the operating system may read the processor's identity. */
const char *probe_model(void) {
    static Text model;
    text_append(&model, "aarch64");
    system_append_arm_model(&model);
    return model.chars;
}

/* The hint `yield` does nothing on a core with one thread, whereas this waits as x86's pause does.
 */
void spin_pause(void) {
    __asm__ volatile("isb");
}

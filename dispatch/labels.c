#include "dispatch/labels.h"

#include "dispatch/library_note.h"
#include "functions/traits.h"
#include "ops/pointwise/function_flags.h"
#include "runtime/host.h"

#include <string.h>

/* The libraries in the wheel of TN_PYTORCH_VERSION, as they number themselves. */
enum { RECORDED_CUBLAS = 130100, RECORDED_CUDNN = 91900 };

static const FidelityRule unmodelled_rule = {"a call that no rule models", TN_APPROXIMATE,
                                             TN_APPROXIMATE, TN_APPROXIMATE, TN_RESTS_ON_NOTHING};

static const char *cpu_caveat(tn_claim_basis basis, const EmulationTarget *target) {
    if (target->settings->flush_denormal) return "PyTorch flushes subnormals to zero";
    if (basis == TN_RESTS_ON_DEFINITION) return NULL;
    /* The recordings are of CPUs with FMA, which SLEEF's functions need on this one too. */
    return target->isa < ISA_AVX2 || !host_fuses() ? "the CPU lacks AVX2" : NULL;
}

static bool is_version(const char *text, int version) {
    return strcmp(text, choice_or_number(NULL, version).chars) == 0;
}

static const char *versions_caveat(tn_claim_basis basis, const Description *file) {
    if (basis == TN_RESTS_ON_CUBLAS && !is_version(file->cublas, RECORDED_CUBLAS))
        return "the machine file's cuBLAS is not version 13.1.0 with its default setup";
    if (basis == TN_RESTS_ON_CUDNN && !is_version(file->cudnn, RECORDED_CUDNN))
        return "the machine file's cuDNN is not version 9.19.0 with its default setup";
    return NULL;
}

/* A measured choice holds for the GPU and the libraries of its own file, whichever those are. */
static const char *machine_caveat(tn_claim_basis basis, const EmulationTarget *target) {
    const tn_device_info *gpu = target->gpu, *h100 = &machine_at(TN_SIM_H100)->info;
    const tn_machine *file = target->machine ? target->machine->file : NULL;
    const LibraryNote *note = target->library;
    if (file && strcmp(file->description.pytorch, TN_PYTORCH_VERSION) != 0)
        return "the machine file's PyTorch is not version " TN_PYTORCH_VERSION;
    if (note->call.library && note->found.source == TN_CHOICE_MEASURED) return NULL;
    if (gpu->compute_capability != h100->compute_capability || gpu->processors != h100->processors)
        return "the GPU is not an H100 with 132 SMs";
    return file ? versions_caveat(basis, &file->description) : NULL;
}

static const char *gpu_caveat(tn_claim_basis basis, const EmulationTarget *target) {
    if (basis == TN_RESTS_ON_DEFINITION) return NULL;
    const char *caveat = machine_caveat(basis, target);
    if (caveat) return caveat;
    if (target->settings->other_cublas && basis == TN_RESTS_ON_CUBLAS)
        return "PyTorch's cuBLAS is not set up as it is by default";
    if (target->settings->other_cudnn && basis == TN_RESTS_ON_CUDNN)
        return "PyTorch's cuDNN is not version 9.19.0 with its default setup";
    return NULL;
}

/* Calibration probes a tensor core only with ordinary numbers. */
static const char *hardware_caveat(const Machine *machine) {
    if (!machine || !machine->file) return NULL;
    const Machine *known;
    for (int i = 0; (known = machine_at(i)); i++)
        if (known->info.compute_capability == machine->info.compute_capability &&
            memcmp(known->tensor_cores, machine->tensor_cores, sizeof known->tensor_cores) == 0)
            return NULL;
    return "the machine file's tensor cores are not those of a built-in GPU";
}

static const char *caveat_of(tn_claim_basis basis, const EmulationTarget *target, bool overruled) {
    if (overruled) return "a plan or the accumulator setting overrules PyTorch's choice";
    if (basis == TN_RESTS_ON_NOTHING) return "the rule does not say what it rests on";
    if (basis == TN_RESTS_ON_HARDWARE) return hardware_caveat(target->machine);
    if (target->settings->other_pytorch) return "PyTorch is not version " TN_PYTORCH_VERSION;
    return (target->kind == TARGET_CPU ? cpu_caveat : gpu_caveat)(basis, target);
}

static void lower(Labelling *labelling, const char *caveat) {
    if (labelling->fidelity != TN_VERIFIED || !caveat) return;
    labelling->fidelity = TN_ASSUMED;
    labelling->caveat = caveat;
}

/* PyTorch has other kernels on Arm, and none has been recorded. Only a result that follows from the
 * op's definition can be expected to agree. */
static Labelling on_arm(Labelling labelling) {
    if (labelling.fidelity <= TN_APPROXIMATE) return labelling;
    const bool is_defined = labelling.rule->basis == TN_RESTS_ON_DEFINITION;
    labelling.fidelity = is_defined ? TN_ASSUMED : TN_APPROXIMATE;
    labelling.caveat = "PyTorch on Arm is not imitated (isa=avx2 or isa=avx512 imitates an x86)";
    return labelling;
}

Labelling label_by_rule(const FidelityRule *rule, const EmulationTarget *target, bool overruled) {
    if (!rule) rule = &unmodelled_rule;
    Labelling labelling = {.rule = rule};
    labelling.fidelity = target->kind == TARGET_CPU ? rule->on_cpu
                         : target->machine          ? rule->on_sim
                                                    : rule->on_cuda;
    if (target->kind == TARGET_CPU && target->isa == ISA_NEON) return on_arm(labelling);
    lower(&labelling, caveat_of(rule->basis, target, overruled));
    return labelling;
}

/* The same C library has other bits on Arm, where its compiler fuses multiply-adds. */
void label_c_library(Labelling *labelling, const PointwisePlan *plan, const Pointwise *problem) {
    const Tails tails = plan->tails;
    const bool has_tails = tails.group && (tails.row % tails.group || tails.piece % tails.group);
    const bool calls_it = function_table[problem->function].flags & CALLS_MATH &&
                          (plan->math_function == MATH_LIBM || has_tails);
    if (calls_it && imitated_isa(ISA_AUTO) == ISA_NEON)
        lower(labelling,
              "some elements go through this machine's C library, which is not an x86's");
}

void label_library(Labelling *labelling, int library_version) {
    const tn_claim_basis basis = labelling->rule ? labelling->rule->basis : TN_RESTS_ON_NOTHING;
    if (basis == TN_RESTS_ON_CUBLAS && library_version != RECORDED_CUBLAS)
        lower(labelling, "the cuBLAS that is loaded is not version 13.1.0");
    if (basis == TN_RESTS_ON_CUDNN && library_version != RECORDED_CUDNN)
        lower(labelling, "the cuDNN that is loaded is not version 9.19.0");
}

const char *tn_fidelity_name(tn_fidelity fidelity) {
    static const char *const names[] = {"none", "approximate", "assumed", "verified"};
    return names[(unsigned)fidelity <= TN_VERIFIED ? fidelity : TN_IMITATES_NOTHING];
}

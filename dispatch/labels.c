#include "dispatch/labels.h"

/* The libraries in the wheel of TN_PYTORCH_VERSION, as they number themselves. */
enum { RECORDED_CUBLAS = 130100, RECORDED_CUDNN = 91900 };

static bool rests_on_cublas(const tn_claim *claim) {
    return claim == claim_row(CLAIM_PRODUCT) || claim == claim_row(CLAIM_FP16_ACCUMULATION);
}

static bool rests_on_cudnn(const tn_claim *claim) {
    return claim == claim_row(CLAIM_CONVOLUTION) || claim == claim_row(CLAIM_CUDNN_BATCH_NORM);
}

static const char *cpu_caveat(Claim claim, const Original *original) {
    if (original->settings->flush_denormal) return "PyTorch flushes subnormals to zero";
    if (claim == CLAIM_UNROUNDED) return NULL;
    /* The recordings are of CPUs with FMA, which SLEEF's functions need on this one too. */
    return original->isa < ISA_AVX2 || !host_fuses() ? "the CPU lacks AVX2" : NULL;
}

static const char *gpu_caveat(Claim claim, const Original *original) {
    const tn_device_info *gpu = original->gpu, *h100 = &machine_at(TN_SIM_H100)->info;
    if (claim == CLAIM_UNROUNDED) return NULL;
    if (gpu->compute_capability != h100->compute_capability || gpu->processors != h100->processors)
        return "the GPU is not an H100 with 132 SMs";
    if (original->settings->other_cublas && rests_on_cublas(claim_row(claim)))
        return "PyTorch's cuBLAS is not set up as it is by default";
    if (original->settings->other_cudnn && rests_on_cudnn(claim_row(claim)))
        return "PyTorch's cuDNN is not version 9.19.0 with its default setup";
    return NULL;
}

static const char *caveat_of(Claim claim, const Original *original, bool overruled) {
    if (overruled) return "a plan or the accumulator setting overrules PyTorch's choice";
    if (claim == CLAIM_MMA) return NULL; /* recorded from each GPU's hardware, without PyTorch */
    if (original->settings->other_pytorch) return "PyTorch is not version " TN_PYTORCH_VERSION;
    return (original->side == SIDE_CPU ? cpu_caveat : gpu_caveat)(claim, original);
}

static void lower(Labelling *labelling, const char *caveat) {
    if (labelling->fidelity != TN_VERIFIED || !caveat) return;
    labelling->fidelity = TN_ASSUMED;
    labelling->caveat = caveat;
}

Labelling label_claim(Claim claim, const Original *original, bool overruled) {
    const tn_claim *row = claim_row(claim);
    Labelling labelling = {.claim = row};
    labelling.fidelity = original->side == SIDE_CPU ? row->on_cpu
                         : original->machine        ? row->on_sim
                                                    : row->on_cuda;
    lower(&labelling, caveat_of(claim, original, overruled));
    return labelling;
}

void label_library(Labelling *labelling, int library_version) {
    if (rests_on_cublas(labelling->claim) && library_version != RECORDED_CUBLAS)
        lower(labelling, "the cuBLAS that is loaded is not version 13.1.0");
    if (rests_on_cudnn(labelling->claim) && library_version != RECORDED_CUDNN)
        lower(labelling, "the cuDNN that is loaded is not version 9.19.0");
}

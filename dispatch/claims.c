#include "dispatch/claims.h"

#include "functions/traits.h"

/* Each row has the calls, and their labels on the CPU, on a simulated H100 and on a real one. */
static const tn_claim claims[CLAIM_COUNT] = {
    [CLAIM_UNROUNDED] = {"copies, indexing, comparisons, extremes, and work on integers",
                         TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_SUM] = {"sum, mean", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_MOMENTS] = {"var, std", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_NORM] = {"vector_norm of order 0, 1 or 2", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_OTHER_REDUCTION] = {"prod, other norms, reductions of an expanded tensor; on a GPU, "
                               "those of 2 GiB or more, or to float64 from another dtype",
                               TN_ASSUMED, TN_ASSUMED, TN_ASSUMED},
    [CLAIM_CUMSUM] = {"cumsum", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_FLAT_CUMSUM] = {"cumsum of a single row or column, which a GPU leaves to CUB",
                           TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_APPROXIMATE},
    [CLAIM_SOFTMAX] = {"softmax, log_softmax", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_SOFTMAX_BACKWARD] = {"the backward ops of softmax and log_softmax", TN_ASSUMED,
                                TN_ASSUMED, TN_ASSUMED},
    [CLAIM_LAYER_NORM] = {"layer_norm", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_RMS_NORM] = {"rms_norm", TN_ASSUMED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_OTHER_ROWWISE] =
        {"group_norm, logsumexp, layer_norm's backward op, layer_norm with a bias and no weight",
         TN_ASSUMED, TN_ASSUMED, TN_ASSUMED},
    [CLAIM_ATTENTION] = {"scaled_dot_product_attention, which PyTorch fuses", TN_APPROXIMATE,
                         TN_APPROXIMATE, TN_APPROXIMATE},
    [CLAIM_BATCH_NORM] = {"batch_norm in PyTorch's own kernels", TN_VERIFIED, TN_VERIFIED,
                          TN_VERIFIED},
    [CLAIM_STRIDED_BATCH_NORM] =
        {"batch_norm in PyTorch's own kernels, of an input in no format that they know", TN_ASSUMED,
         TN_VERIFIED, TN_VERIFIED},
    [CLAIM_CUDNN_BATCH_NORM] = {"batch_norm in cuDNN", TN_IMITATES_NOTHING, TN_VERIFIED,
                                TN_VERIFIED},
    [CLAIM_BATCH_NORM_BACKWARD] =
        {"batch_norm's backward op: training, dense in one format, with the input's gradient",
         TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_OTHER_BATCH_NORM_BACKWARD] = {"batch_norm's backward op: the rest", TN_ASSUMED,
                                         TN_ASSUMED, TN_ASSUMED},
    [CLAIM_POOL] = {"avg_pool2d", TN_VERIFIED, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_ADAPTIVE_POOL] =
        {"adaptive_avg_pool2d to more than one pixel, which is otherwise a mean", TN_ASSUMED,
         TN_ASSUMED, TN_ASSUMED},
    [CLAIM_CPU_ODDITY] = {"batch_norm's backward op in 16 bits, on a CPU", .on_cpu = TN_ASSUMED},
    [CLAIM_MMA] = {"mma", TN_IMITATES_NOTHING, TN_VERIFIED, TN_VERIFIED},
    [CLAIM_PRODUCT] = {"matmul, addmm and linear of matrices", TN_APPROXIMATE, TN_ASSUMED,
                       TN_VERIFIED},
    [CLAIM_FP16_ACCUMULATION] = {"matmul, addmm and linear of matrices, accumulating in float16",
                                 TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_VERIFIED},
    [CLAIM_OTHER_PRODUCT] = {"matmuls of vectors or of batches; into a tensor that is not "
                             "row-major; of one row whose stride is not its length, with a bias",
                             TN_APPROXIMATE, TN_ASSUMED, TN_ASSUMED},
    [CLAIM_OTHER_FP16_ACCUMULATION] = {"those matmuls, accumulating in float16",
                                       TN_IMITATES_NOTHING, TN_APPROXIMATE, TN_ASSUMED},
    [CLAIM_CONVOLUTION] = {"conv2d in cuDNN", TN_APPROXIMATE, TN_ASSUMED, TN_VERIFIED},
    [CLAIM_BENCHMARKED_CONVOLUTION] =
        {"convolutions under cudnn.benchmark, which picks a kernel by timing", TN_IMITATES_NOTHING,
         TN_APPROXIMATE, TN_APPROXIMATE},
    [CLAIM_OTHER_CONVOLUTION] = {"depthwise conv2d, conv2d without cuDNN, and the backward op",
                                 TN_APPROXIMATE, TN_ASSUMED, TN_APPROXIMATE},
    [CLAIM_ONEDNN_REDUCED_PRECISION] =
        {"float32 matmuls and convolutions whose inputs oneDNN may round to bfloat16 or TF32",
         TN_IMITATES_NOTHING, TN_IMITATES_NOTHING, TN_IMITATES_NOTHING},
    [CLAIM_ARANGE] = {"arange of floats", TN_ASSUMED, TN_ASSUMED, TN_ASSUMED},
    [CLAIM_RANDOM] = {"uniform, normal: the same distribution from another generator",
                      TN_APPROXIMATE, TN_APPROXIMATE, TN_APPROXIMATE},
};

Claim function_claim(Function function, int rule) {
    return (Claim)(CLAIM_COUNT + function * MAX_FUNCTION_RULES + rule);
}

const tn_claim *claim_row(Claim claim) {
    static const tn_claim unmodelled = {"a function that has no rule", TN_APPROXIMATE,
                                        TN_APPROXIMATE, TN_APPROXIMATE};
    if (claim < CLAIM_COUNT) return &claims[claim];
    const int index = (int)claim - CLAIM_COUNT;
    const tn_claim *row =
        &function_table[index / MAX_FUNCTION_RULES].traits->rules[index % MAX_FUNCTION_RULES];
    return row->calls ? row : &unmodelled;
}

const tn_claim *tn_claim_at(int index) {
    for (Function function = NO_FUNCTION + 1; function < FUNCTION_COUNT; function++) {
        const tn_claim *rules = function_table[function].traits->rules;
        for (int i = 0; i < MAX_FUNCTION_RULES && rules[i].calls; i++)
            if (index-- == 0) return &rules[i];
    }
    return index >= 0 && index < CLAIM_COUNT ? &claims[index] : NULL;
}

const char *tn_fidelity_name(tn_fidelity fidelity) {
    static const char *const names[] = {"none", "approximate", "assumed", "verified"};
    return names[(unsigned)fidelity <= TN_VERIFIED ? fidelity : TN_IMITATES_NOTHING];
}

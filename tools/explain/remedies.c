#include "tools/explain/remedies.h"

#include "tools/label.h"

#define MATMUL "torch.backends.cuda.matmul"
#define CUDNN "torch.backends.cudnn"

static const Remedy remedies[] = {
    /* A matmul's allow_tf32 also sets its fp32_precision. cuDNN's leaves that to be inherited. */
    {REMEDY_FLAG,
     {[TF32_BY_ALLOW_TF32] = CUDNN ".allow_tf32 = False",
      [TF32_BY_FP32_PRECISION] = CUDNN ".conv.fp32_precision = \"ieee\"",
      [TF32_BY_UNKNOWN_API] = CUDNN ".allow_tf32 = False; " CUDNN ".fp32_precision = \"ieee\""},
     TN_FLOAT32,
     .setting = "conv_tf32",
     .scope = SCOPE_CONVOLUTION,
     .field = "tf32",
     .active = {"nearest", "truncated", "ties_away"},
     .inactive = "off"},
    {REMEDY_FLAG,
     {[TF32_BY_ALLOW_TF32] = CUDNN ".allow_tf32 = False",
      [TF32_BY_FP32_PRECISION] = CUDNN ".rnn.fp32_precision = \"ieee\"",
      [TF32_BY_UNKNOWN_API] = CUDNN ".allow_tf32 = False; " CUDNN ".fp32_precision = \"ieee\""},
     TN_FLOAT32,
     .setting = "conv_tf32",
     .scope = SCOPE_RNN,
     .field = "tf32",
     .active = {"nearest", "truncated", "ties_away"},
     .inactive = "off"},
    {REMEDY_FLAG,
     {[TF32_BY_ALLOW_TF32] = MATMUL ".allow_tf32 = False",
      [TF32_BY_FP32_PRECISION] = MATMUL ".fp32_precision = \"ieee\"",
      [TF32_BY_MATMUL_PRECISION] = "torch.set_float32_matmul_precision(\"highest\")"},
     TN_FLOAT32,
     .setting = "matmul_tf32",
     .scope = SCOPE_MATMUL | SCOPE_ATTENTION,
     .field = "tf32",
     .active = {"nearest", "truncated", "ties_away"},
     .inactive = "off"},
    {REMEDY_FLAG,
     {MATMUL ".allow_fp16_accumulation = False"},
     TN_FLOAT16,
     .setting = "fp16_accumulation",
     .scope = SCOPE_MATMUL,
     .field = "accumulator",
     .active = {"float16"}},
    {REMEDY_FLAG,
     {MATMUL ".allow_fp16_reduced_precision_reduction = False"},
     TN_FLOAT16,
     .setting = "reduced_precision_reduction",
     .scope = SCOPE_MATMUL,
     .field = "partial_sums",
     .active = {"rounded", "running"},
     .inactive = "wide"},
    {REMEDY_FLAG,
     {MATMUL ".allow_bf16_reduced_precision_reduction = False"},
     TN_BFLOAT16,
     .setting = "reduced_precision_reduction",
     .scope = SCOPE_MATMUL,
     .field = "partial_sums",
     .active = {"rounded", "running"},
     .inactive = "wide"},
    {REMEDY_FLAG,
     {"torch.use_deterministic_algorithms(True)"},
     .setting = "atomics",
     .scope = SCOPE_ATOMICS},
    {REMEDY_LIBRARY,
     {CUDNN ".enabled = False"},
     .setting = "cudnn",
     .scope = SCOPE_CONVOLUTION | SCOPE_RNN | SCOPE_BATCH_NORM,
     .field = "formula",
     .active = {"cudnn"}},
    {REMEDY_INVARIANT, .code = {"tenon.invariant()"}},
    {REMEDY_CONTIGUOUS, .code = {"contiguous()"}},
    {REMEDY_WIDEN, {"float()"}, .dtype = TN_FLOAT32},
    {REMEDY_WIDEN, {"double()"}, .dtype = TN_FLOAT64},
    {REMEDY_PORTABLE, .code = {"tenon.portable()"}},
};

const Remedy *remedy_at(int index) {
    return index < COUNT_OF(remedies) ? &remedies[index] : NULL;
}

const char *remedy_code(const Remedy *remedy, Tf32Api api) {
    return remedy->code[api] ? remedy->code[api] : remedy->code[0];
}

bool remedy_helps(double before, double after) {
    const double least_gain = 4;
    return after < before && after * least_gain <= before;
}

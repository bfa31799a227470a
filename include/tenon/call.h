/* The op table, and calls by name. */
#ifndef TENON_CALL_H
#define TENON_CALL_H

#include <tenon/sample.h>

TN_BEGIN_DECLS

typedef enum tn_param_type {
    TN_PARAM_TENSOR = 0,
    TN_PARAM_UPDATED_TENSOR = 1, /* the op may write into it */
    TN_PARAM_OPERAND = 2,        /* a tensor or a number */
    TN_PARAM_BOOL = 3,
    TN_PARAM_INT = 4,
    TN_PARAM_FLOAT = 5,
    TN_PARAM_INTS = 6,
    TN_PARAM_DTYPE = 7,
    TN_PARAM_DEVICE = 8,
    TN_PARAM_CHOICE = 9,
    /* A list, whose entries are named "tensors.0", "tensors.1", ... If its default is "none", it
     * may have gaps. */
    TN_PARAM_TENSORS = 10,
} tn_param_type;

/* What autocast does with an op's floating tensors. It never converts float64. */
typedef enum tn_autocast_policy {
    TN_CAST_UNSTATED = 0,
    TN_CAST_NEVER = 1,
    TN_CAST_TO_16_BITS = 2, /* the dtype that the setting `autocast` names */
    TN_CAST_TO_FLOAT32 = 3,
} tn_autocast_policy;

/* Whether an op rounds, and so how far two correct kernels can differ. */
typedef enum tn_op_rounding {
    TN_ROUNDING_UNSTATED = 0,
    TN_MOVES_VALUES = 1,   /* it makes, moves or compares values, and all kernels agree */
    TN_SELECTS_VALUES = 2, /* kernels can differ only in a zero's sign or a NaN's bits */
    TN_SELECTS_INDEX = 3,  /* kernels can differ only where values tie */
    TN_ROUNDS_ONCE = 4,    /* one IEEE operation, unless an argument such as alpha adds another */
    TN_ROUNDS = 5,
} tn_op_rounding;

/* How rounding shows in an op's result, beyond an error in proportion to its terms. */
typedef enum tn_noise_model {
    TN_NOISE_PLAIN = 0,
    TN_NOISE_CONVERSION = 1,        /* it ends wider arithmetic, which a kernel may round sooner */
    TN_NOISE_MATMUL = 2,            /* a split-K kernel may round its running sum */
    TN_NOISE_CONVOLUTION = 3,       /* the same, or it may use Winograd's transforms or an FFT */
    TN_NOISE_ATTENTION = 4,         /* a kernel may round each score */
    TN_NOISE_SOFTMAX = 5,           /* exp magnifies the rounding of x - max */
    TN_NOISE_LOG_OF_SUM = 6,        /* the sum's relative error becomes an absolute one */
    TN_NOISE_SATURATING = 7,        /* a kernel may compute 1 - exp(...), which cancels near 0 */
    TN_NOISE_CANCELLING_GATE = 8,   /* x (1 + f(x)) / 2, where the sum cancels for x < 0 */
    TN_NOISE_UNDERFLOWING_GATE = 9, /* x f(x), where f(x) underflows for x < 0 */
    TN_NOISE_CANCELLING_SLOPE = 10, /* dy f'(x), where terms of about 1 cancel in f'(x) */
} tn_noise_model;

/* The maximum number of an op's results plus the arguments that it updates. */
enum { TN_MAX_RESULTS = 12 };

/* The library owns the next two structs. Later versions may add fields at the end. */
typedef struct tn_param_info {
    const char *name;
    tn_param_type type;
    const char *default_value; /* as tn_call_set reads it; NULL where the argument is required */
    const char *choices;       /* the words of a choice, or those that a list takes, between bars */
} tn_param_info;

typedef struct tn_op_info {
    const char *name;
    const char *summary;
    int result_count;
    /* The ATen ops whose arithmetic it does, between bars, or "" if there are none. Brackets rename
     * ATen's arguments, or leave them out: "matmul|mm(mat2=other)|f(unused=)". `self` is `input`
     * unless it is renamed. */
    const char *aten;
    tn_autocast_policy autocast_on_cpu, autocast_on_cuda;
    tn_op_rounding rounding;
    /* For an op that rounds: whether it is still exact if its operands and result are integers,
     * and whether all correct kernels agree on the values that tn_op_draw_sample asks for. */
    bool is_exact_on_integers, is_exact_on_samples;
    tn_noise_model noise;
    const tn_workload_info *workload;
} tn_op_info;

/* Both functions return NULL for an index past the end. */
TN_API const tn_op_info *tn_op_at(int index);
TN_API const tn_param_info *tn_op_param(const tn_op_info *op, int index);
/* Returns NULL if no op has that name. */
TN_API const tn_op_info *tn_op_find(const char *name);

/* Draws the arguments of a random call, and hands each to the sampler. Most such calls are valid.
 */
TN_CHECKED tn_status tn_op_draw_sample(const tn_op_info *op, const tn_sampler *sampler);

/* An op with its arguments. It holds references to its tensors, and can run many times. */
typedef struct tn_call tn_call;

TN_CHECKED tn_status tn_call_create(tn_call **call, const char *op);
/* Creates a copy of `original`, which is quicker than setting its arguments again. */
TN_CHECKED tn_status tn_call_clone(tn_call **call, const tn_call *original);
TN_API tn_call *tn_call_retain(tn_call *call);
TN_API void tn_call_release(tn_call *call);
TN_API const tn_op_info *tn_call_op(const tn_call *call);

/* Sets an argument from text: "1e-5", "true", "0,2", "[0, 2]", "float16", "none". */
TN_CHECKED tn_status tn_call_set(tn_call *call, const char *name, const char *value);
TN_CHECKED tn_status tn_call_set_tensor(tn_call *call, const char *name, const tn_tensor *tensor);
/* Sets the device of the result, for an op with no tensor arguments. Other ops ignore it. */
TN_CHECKED tn_status tn_call_set_device(tn_call *call, tn_device device);
/* A call that is not trusted may allocate only in proportion to its own tensors, plus the setting
 * element_allowance. Calls start trusted, except those from case files. */
TN_CHECKED tn_status tn_call_set_trusted(tn_call *call, bool trusted);
/* Returns NULL if the argument is absent or is not a tensor. */
TN_API tn_tensor *tn_call_tensor(const tn_call *call, const char *name);
/* Whether running the call writes into that argument, as training does into running_mean. */
TN_API bool tn_call_updates(const tn_call *call, const char *name);

/* `results` has the op's result_count entries, each treated as ops.h treats `*out`. A result that
 * the arguments mask out is left as it is. */
TN_CHECKED tn_status tn_call_run(const tn_context *context, tn_tensor **results,
                                 const tn_call *call);

/* The minimum work of a call, whichever kernel computes it. */
typedef struct tn_cost {
    double bytes;    /* read and written */
    double flops;    /* of matmuls and convolutions; 0 for other ops */
    double elements; /* of the largest tensor */
} tn_cost;

/* `results` are those that tn_call_run gave for this call. */
TN_CHECKED tn_status tn_call_cost(tn_cost *cost, const tn_call *call, tn_tensor *const *results);

TN_END_DECLS

#endif

/* An op's schema and definition, and what the dispatcher offers a definition while it runs. */
#pragma once

#include "dispatch/kernel.h"
#include "runtime/context.h"
#include "runtime/tensor.h"

#include <tenon/call.h>

enum { MAX_PARAMS = 16, MAX_RESULTS = TN_MAX_RESULTS, MAX_TEMPORARIES = 24 };

/* Each op has a struct of arguments. A Param ties a name and a default to one of its fields. */
typedef struct Param {
    tn_param_info info;
    size_t offset;
} Param;

#define PARAM(Args, field, type, default_value)                                                    \
    { {#field, TN_PARAM_##type, default_value, NULL}, offsetof(Args, field) }
/* The field is an int: the choice's position. */
#define CHOICE_PARAM(Args, field, choices, default_value)                                          \
    { {#field, TN_PARAM_CHOICE, default_value, choices}, offsetof(Args, field) }
/* A list whose items a call by name may also give as words: see parse_ints. */
#define WORDED_INTS_PARAM(Args, field, words, default_value)                                       \
    { {#field, TN_PARAM_INTS, default_value, words}, offsetof(Args, field) }
#define REQUIRED NULL

/* Any argument, as it lies in an op's struct. MAX_PARAMS of these have room for any such struct. */
typedef union Field {
    tn_tensor *tensor;
    tn_tensors tensors;
    bool truth;
    int choice;
    int64_t integer;
    double real; /* NaN for "none" */
    tn_ints list;
    tn_dtype dtype;
    tn_device device;
} Field;

Field read_field(const void *arguments, const Param *param);
void write_field(void *arguments, const Param *param, Field field);

typedef struct Call Call;

/* Checks the arguments, asks for the results, and launches kernels. */
typedef tn_status Definition(Call *call, const void *arguments);

typedef struct FinishedCall FinishedCall; /* see cost.h */
typedef struct Sampler Sampler;           /* see sampler.h */

/* Everything that the library, its tools and its tests know about an op. The test
 * every_op_states_its_facts fails for an op that leaves out one of those that all ops have. */
typedef struct Op {
    tn_op_info info;
    Definition *define;
    tn_cost (*cost)(const FinishedCall *call);
    void (*draw_sample)(const Sampler *sampler);
    const Param *params;
    int param_count;
    /* Whether these arguments have the op write into its UPDATED_TENSORs. NULL means always. */
    bool (*updates)(const void *arguments);
    int function;     /* for a definition that serves many elementwise ops: the op's Function */
    int spatial_rank; /* for a definition that serves the 1-D, 2-D and 3-D forms of an op */
    /* Its dtypes are part of its meaning, so the setting exact_float64 leaves them as they are. */
    bool keeps_dtypes;
    /* Unless this is set, the dispatcher refuses float8, uint16, uint32 and uint64, which only
     * launch_convert and the kernels that move bytes can read or write. */
    bool takes_storage_only;
} Op;

#define PARAMS(array) .params = (array), .param_count = COUNT_OF(array)
/* PyTorch's lists for the CPU and for CUDA, in ATen/autocast_mode.{h,cpp}. Its further policy,
 * "promote" (cat, addcmul), is what type promotion does anyway. */
#define AUTOCAST(cpu, cuda) .autocast_on_cpu = TN_CAST_##cpu, .autocast_on_cuda = TN_CAST_##cuda

static inline bool is_updated(const Op *op, const Param *param, const void *arguments) {
    return param->info.type == TN_PARAM_UPDATED_TENSOR && (!op->updates || op->updates(arguments));
}

static inline bool takes_tensor(const Param *param) {
    return param->info.type <= TN_PARAM_OPERAND;
}

/* An argument's tensors, whether it takes one, a list or none. An absent one is NULL. */
static inline tn_tensors tensors_of(const void *arguments, const Param *param) {
    const void *field = (const char *)arguments + param->offset;
    if (param->info.type == TN_PARAM_TENSORS) return *(const tn_tensors *)field;
    return (tn_tensors){(const tn_tensor *const *)field, takes_tensor(param)};
}

/* One run of an op. Definitions read the first four fields; the rest are the dispatcher's. */
struct Call {
    const tn_context *context;
    const Settings *settings;
    tn_device device;
    tn_dtype given_dtype; /* of the first tensor that the dispatcher converted, if any */

    const Op *op;
    const void *arguments;
    Queue queue; /* found once, since that may take a call of the driver */

    tn_tensor **const *slots;        /* the caller's pointers */
    tn_tensor *results[MAX_RESULTS]; /* those that are new, or stand in for the caller's */
    tn_tensor *temporaries[MAX_TEMPORARIES];
    int temporary_count;
};

/* Runs an op. `slots` has a pointer per result, which may be NULL for one that is masked out. */
tn_status dispatch(const Op *op, const tn_context *context, tn_tensor **const *slots,
                   const void *arguments);

/* What a kernel can cope with when the caller supplies the result's tensor. Where that tensor asks
 * for more, the kernel writes a stand-in and the dispatcher copies it over. */
typedef enum Tolerance {
    NEEDS_DENSE = 0,    /* no gaps, in the stated order, and apart from the inputs */
    TAKES_STRIDES = 1,  /* any strides */
    WORKS_IN_PLACE = 2, /* an input's very elements */
    TAKES_ANY = TAKES_STRIDES | WORKS_IN_PLACE,
} Tolerance;

typedef struct ResultSpec {
    const Shape *shape;
    tn_dtype dtype;
    DimOrder order;
    Tolerance tolerance;
} ResultSpec;

tn_status call_result(Call *call, View *result, int index, ResultSpec spec);
/* The same without copies, which the smallest calls would feel. The view lasts as the call does. */
tn_status call_result_view(Call *call, const View **result, int index, const ResultSpec *spec);

/* Whether the result is still the call's own, so that a kernel may write it and then fail. */
static inline bool is_new_result(const Call *call, int index) {
    return call->results[index] != NULL;
}

/* A backward op's choice among the gradients of input, weight and bias. */
static inline tn_status check_output_mask(tn_ints mask) {
    return mask.count == 3
               ? TN_OK
               : FAIL(TN_ERROR_ARGUMENT, "'output_mask' needs 3 entries, not %d", mask.count);
}

/* For ops built from other ops: somewhere to put a result that lasts until the call ends, and a
 * view passed off as a tensor, for the length of one expression. */
tn_tensor **call_slot(Call *call);
#define AS_TENSOR(described) (&(tn_tensor){.view = (described)})

/* A dense tensor that lasts until the call ends. */
tn_status call_temporary(Call *call, View *view, const Shape *shape, DimOrder order,
                         tn_dtype dtype);

/* Finds the kernel of `family` that computes in `value_dtype` on the call's device, and runs it. */
tn_status call_kernel(const Call *call, Family family, tn_dtype value_dtype, const void *problem);

/* Copies between views of one dtype that do not overlap, broadcasting the source. */
tn_status call_copy(const Call *call, const View *destination, const View *source);

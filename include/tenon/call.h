/* The op table, and calls by name. */
#ifndef TENON_CALL_H
#define TENON_CALL_H

#include <tenon/tensor.h>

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
    TN_PARAM_TENSORS = 10, /* a list, whose entries are named "tensors.0", "tensors.1", ... */
} tn_param_type;

/* These two are owned by the library. Later versions may add fields at the end. */
typedef struct tn_param_info {
    const char *name;
    tn_param_type type;
    const char *default_value; /* as tn_call_set reads it; NULL where the argument is required */
    const char *choices;       /* for TN_PARAM_CHOICE: the words, between bars */
} tn_param_info;

typedef struct tn_op_info {
    const char *name;
    const char *summary;
    int result_count;
} tn_op_info;

/* Both give NULL past the last. */
TN_API const tn_op_info *tn_op_at(int index);
TN_API const tn_param_info *tn_op_param(const tn_op_info *op, int index);

/* An op with its arguments. It holds references to its tensors, and can run many times. */
typedef struct tn_call tn_call;

TN_CHECKED tn_status tn_call_create(tn_call **call, const char *op);
TN_API tn_call *tn_call_retain(tn_call *call);
TN_API void tn_call_release(tn_call *call);
TN_API const tn_op_info *tn_call_op(const tn_call *call);

/* Sets an argument from text: "1e-5", "true", "0,2", "[0, 2]", "float16", "none". */
TN_CHECKED tn_status tn_call_set(tn_call *call, const char *name, const char *value);
TN_CHECKED tn_status tn_call_set_tensor(tn_call *call, const char *name, const tn_tensor *tensor);
/* Where an op with no tensor arguments puts its result. Other ops ignore this. */
TN_CHECKED tn_status tn_call_set_device(tn_call *call, tn_device device);
/* A call that is not trusted may allocate only in proportion to its own tensors, plus the setting
 * element_allowance. Calls start trusted, except those from case files. */
TN_CHECKED tn_status tn_call_set_trusted(tn_call *call, bool trusted);
/* NULL where the argument is absent or no tensor. */
TN_API tn_tensor *tn_call_tensor(const tn_call *call, const char *name);
/* Whether running the call writes into that argument, as training does into running_mean. */
TN_API bool tn_call_updates(const tn_call *call, const char *name);

/* `results` has the op's result_count entries, each treated as ops.h treats `*out`. A result that
 * the arguments mask out is left as it is. */
TN_CHECKED tn_status tn_call_run(const tn_context *context, tn_tensor **results,
                                 const tn_call *call);

TN_END_DECLS

#endif

/* Sample arguments for any op: a typical workload to time, and random calls to test with. */
#ifndef TENON_SAMPLE_H
#define TENON_SAMPLE_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* What an argument of a workload holds. Tensors have the workload's dtype, unless this says so. */
typedef enum tn_argument_role {
    TN_ROLE_NORMAL = 0,         /* normally distributed values */
    TN_ROLE_POSITIVE = 1,       /* positive values */
    TN_ROLE_NEAR_ONE = 2,       /* values whose product stays in range */
    TN_ROLE_STATISTICS = 3,     /* positive values, in the dtype's opmath type */
    TN_ROLE_ACCUMULATOR = 4,    /* normally distributed float32 values */
    TN_ROLE_MASK = 5,           /* bool */
    TN_ROLE_INDICES = 6,        /* int64 indices into the shape's first dim */
    TN_ROLE_SIZES = 7,          /* no tensor, but the list of sizes itself */
    TN_ROLE_FIXED = 8,          /* no tensor: `text` is the value, as tn_call_set reads it */
    TN_ROLE_WEIGHTS = 9,        /* normally distributed values, as small as a layer's weights */
    TN_ROLE_PROBABILITIES = 10, /* values from 0 to 1 */
    TN_ROLE_INT8 = 11,          /* a quantised weight's int8 values */
} tn_argument_role;

typedef struct tn_workload_argument {
    const char *name;
    /* Its sizes, in terms of the workload's shape. A digit is that size, a to d are the shape's
     * first four, and z is its last. * stands for all of them, and < for all but the last.
     * x4 multiplies the size before it by 4. */
    const char *text;
    tn_argument_role role;
} tn_workload_argument;

/* The library owns the next two structs. Later versions may add fields at the end. */
typedef struct tn_workload_shape_info {
    const char *meaning; /* such as "MxKxN"; NULL if it may have more dims than the fewest */
    int fewest_dims;
    tn_ints on_host, on_gpu; /* the defaults */
} tn_workload_shape_info;

/* How the arguments of a typical call follow from one shape. */
typedef struct tn_workload_info {
    const tn_workload_shape_info *shape;
    const tn_workload_argument *arguments; /* the one that says most about the shape comes first */
    int argument_count;
    tn_dtype dtype; /* the usual one; TN_NO_DTYPE stands for float32 */
} tn_workload_info;

/* A tensor for the caller to make, in any layout. Its values are multiples of 1/4 from `low` to
 * `high`, or whole numbers if the dtype is not floating, so that sums of their products are exact.
 */
typedef struct tn_sample_tensor {
    tn_ints shape;
    tn_ints stored_shape; /* it is made with this shape, and then expanded to `shape` */
    tn_dtype dtype;
    double low, high;
} tn_sample_tensor;

/* The caller's side of tn_op_draw_sample. A callback's arguments last only until it returns. */
typedef struct tn_sampler {
    tn_dtype dtype;               /* of most tensors */
    const tn_dtype *other_dtypes; /* which are mixed in where the op may take them */
    int other_dtype_count;
    int scale; /* from 1 to 1024: at 1, a tensor has up to a few thousand elements */
    /* A random integer from `low` to `high`, both included. */
    int64_t (*draw)(void *user, int64_t low, int64_t high);
    void (*put_text)(void *user, const char *name, const char *value);
    void (*put_tensor)(void *user, const char *name, const tn_sample_tensor *tensor);
    void *user;
} tn_sampler;

TN_END_DECLS

#endif

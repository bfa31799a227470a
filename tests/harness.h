/* What the suites share. Everything made here lasts until the test ends. */
#pragma once

#include <check.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define OK(call) check_ok(call, __FILE__, __LINE__)
/* The call must fail with `status`, in a message that contains `words`. */
#define FAILS(call, status, words) check_fails(call, status, words, __FILE__, __LINE__)
#define SAME_INTS(ints, ...) ck_assert(same_ints(ints, TN_INTS(__VA_ARGS__)))
/* The tensor must hold exactly these values, row-major. */
#define HOLDS(tensor, ...)                                                                         \
    check_holds(tensor, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})), __FILE__,    \
                __LINE__)
#define VECTOR(dtype, ...)                                                                         \
    tensor_of(TN_INTS(COUNT_OF(((double[]){__VA_ARGS__}))), dtype, (double[]){__VA_ARGS__})

typedef struct Backend {
    const char *name, *device, *setting, *value;
} Backend;

extern const Backend *backend;
extern tn_device device;
extern tn_context *context;
extern tn_trace_event last_kernel;

enum { FLOAT_DTYPES = 4, ALL_DTYPES = 9, MAX_RANK = 6 };
/* The floating ones come first. */
extern const tn_dtype dtypes[ALL_DTYPES];

typedef struct Dims {
    int rank;
    int64_t sizes[MAX_RANK];
} Dims;

typedef enum Layout { DENSE, MISALIGNED, REVERSED, GAPPED, CHANNELS_LAST, LAYOUTS } Layout;

void set_up(void);
void tear_down(void);
/* Checks the guards and releases everything made so far, as the end of the test would. */
void release_kept(void);

void check_ok(tn_status status, const char *file, int line);
void check_fails(tn_status status, tn_status expected, const char *words, const char *file,
                 int line);
void check_holds(const tn_tensor *tensor, const double *expected, int count, const char *file,
                 int line);

bool on_gpu(void);
int compute_capability(void);
/* The simulated GPU whose tensor cores are those of the backend's device. */
tn_device simulator(void);
const tn_tensor *moved_to(tn_device to, const tn_tensor *tensor);
bool is_backend(const char *name);
bool same_ints(tn_ints a, tn_ints b);
tn_ints ints_of(const Dims *dims);
int64_t count_of(tn_ints shape);

void *zeroed(int64_t count, size_t size);
/* A NULL pointer for a function to store a tensor through. */
tn_tensor **slot(void);
tn_tensor *number(double value);

/* A tensor on the backend's device, amid guard values that must be intact when the test ends. */
tn_tensor *guarded(tn_ints shape, tn_dtype dtype, Layout layout);
tn_tensor *guarded_strided(tn_ints shape, const int64_t *strides, int64_t span, int64_t offset,
                           tn_dtype dtype);
/* Returns the elements that the strides span. */
int64_t lay_out(int64_t *strides, tn_ints shape, Layout layout);
/* Writes row-major values into the tensor, and returns it. */
tn_tensor *filled(tn_tensor *tensor, const double *values);
tn_tensor *tensor_of(tn_ints shape, tn_dtype dtype, const double *values);
/* Uniform in [low, high). */
tn_tensor *random_tensor(tn_ints shape, tn_dtype dtype, Layout layout, double low, double high);
double *values_of(const tn_tensor *tensor);
bool same_bits(const tn_tensor *a, const tn_tensor *b);

/* The row-major position in `shape` that a position in the broadcast `whole` reads. */
int64_t broadcast_position(int64_t position, tn_ints whole, tn_ints shape);

/* A true value, with the size of the terms behind it, which rounding errors are proportional to. */
typedef struct Truth {
    long double value, scale;
} Truth;

/* Every element must be its truth, off by at most `error` times its scale, and then rounded once.
 */
void check_truths(const tn_tensor *tensor, const Truth *truths, double error, const char *what);
/* One rounding in what `dtype` accumulates in on this device. */
double accumulator_epsilon(tn_dtype dtype);

void add_activations_tests(TCase *tests);
void add_allocation_tests(TCase *tests);
void add_attention_tests(TCase *tests);
void add_audit_tests(TCase *tests);
void add_batch_norm_tests(TCase *tests);
void add_bench_tests(TCase *tests);
void add_call_tests(TCase *tests);
void add_cast_tests(TCase *tests);
void add_command_tests(TCase *tests);
void add_conv_tests(TCase *tests);
void add_conv_plans_tests(TCase *tests);
void add_copy_tests(TCase *tests);
void add_demo_tests(TCase *tests);
void add_dtype_tests(TCase *tests);
void add_engine_tests(TCase *tests);
void add_exact_tests(TCase *tests);
void add_explain_tests(TCase *tests);
void add_files_tests(TCase *tests);
void add_gemm_tests(TCase *tests);
void add_embedding_tests(TCase *tests);
void add_gpu_draw_tests(TCase *tests);
void add_gemm_plans_tests(TCase *tests);
void add_imitation_tests(TCase *tests);
void add_index_tests(TCase *tests);
void add_invariant_tests(TCase *tests);
void add_invariant_gradients_tests(TCase *tests);
void add_limits_tests(TCase *tests);
void add_machines_tests(TCase *tests);
void add_math_tests(TCase *tests);
void add_memory_tests(TCase *tests);
void add_plans_tests(TCase *tests);
void add_pointwise_tests(TCase *tests);
void add_pool_tests(TCase *tests);
void add_portable_tests(TCase *tests);
void add_properties_tests(TCase *tests);
void add_recorded_tests(TCase *tests);
void add_recurrent_tests(TCase *tests);
void add_reduce_tests(TCase *tests);
void add_registry_tests(TCase *tests);
void add_resample_tests(TCase *tests);
void add_rowwise_tests(TCase *tests);
void add_scaled_gemm_tests(TCase *tests);
void add_scatter_tests(TCase *tests);
void add_shortcuts_tests(TCase *tests);
void add_sort_tests(TCase *tests);
void add_streams_tests(TCase *tests);
void add_op_table_tests(TCase *tests);
void add_training_tests(TCase *tests);
void add_tensor_tests(TCase *tests);
void add_tiled_attention_tests(TCase *tests);
void add_transcendental_tests(TCase *tests);
void add_transformer_tests(TCase *tests);
void add_wgmma_tests(TCase *tests);

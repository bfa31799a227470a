#include "tests/harness.h"

#include "tests/scratch_files.h"

const Backend *backend;
tn_device device;
tn_context *context;
tn_trace_event last_kernel;
const tn_dtype dtypes[ALL_DTYPES] = {TN_FLOAT64, TN_FLOAT32, TN_FLOAT16, TN_BFLOAT16, TN_INT64,
                                     TN_INT32,   TN_INT8,    TN_UINT8,   TN_BOOL};

enum { GUARD_ELEMENTS = 64, GUARD_BYTE = 0x5a };

typedef struct Kept {
    struct Kept *next;
    void *memory;
    tn_tensor *tensor;
    tn_tensor *surroundings; /* where the tensor is guarded */
} Kept;

static Kept *kept;
static uint64_t random_state;

static Kept *keep(void) {
    Kept *entry = calloc(1, sizeof *entry);
    if (!entry) abort();
    entry->next = kept;
    return kept = entry;
}

void *zeroed(int64_t count, size_t size) {
    void *memory = keep()->memory = calloc((size_t)count + 1, size);
    if (!memory) abort();
    return memory;
}

tn_tensor **slot(void) {
    return &keep()->tensor;
}

static void remember_kernel(const tn_trace_event *event, void *user) {
    (void)user;
    last_kernel = *event;
}

/* The harness's own copies run without a context, and so leave last_kernel alone. */
void set_up(void) {
    random_state = 1;
    OK(tn_device_parse(&device, backend->device));
    OK(tn_context_create(&context));
    OK(tn_context_set(context, backend->setting, backend->value));
    OK(tn_context_set(context, "threads", "3"));
    OK(tn_context_set_tracer(context, remember_kernel, NULL));
}

static size_t element_size(const tn_tensor *tensor) {
    return (size_t)tn_dtype_describe(tn_tensor_dtype(tensor))->size;
}

static unsigned char *bytes_of(const tn_tensor *tensor) {
    unsigned char *bytes = zeroed(tn_tensor_numel(tensor), element_size(tensor));
    OK(tn_to_host(NULL, bytes, (size_t)tn_tensor_numel(tensor) * element_size(tensor), tensor,
                  tn_tensor_dtype(tensor)));
    return bytes;
}

static void check_guards(const tn_tensor *tensor, const tn_tensor *surroundings) {
    const size_t size = element_size(tensor);
    unsigned char *bytes = bytes_of(surroundings);
    unsigned char *first =
        bytes + ((char *)tn_tensor_data(tensor) - (char *)tn_tensor_data(surroundings));
    const tn_ints shape = tn_tensor_shape(tensor), strides = tn_tensor_strides(tensor);
    for (int64_t i = 0, count = tn_tensor_numel(tensor); i < count; i++) {
        int64_t offset = 0, rest = i;
        for (int d = 0; d < shape.count; rest /= shape.values[d++])
            offset += rest % shape.values[d] * strides.values[d];
        memset(first + (size_t)offset * size, GUARD_BYTE, size);
    }
    const size_t length = (size_t)tn_tensor_numel(surroundings) * size;
    if (bytes[0] != GUARD_BYTE || memcmp(bytes, bytes + 1, length - 1) != 0)
        ck_abort_msg("a kernel wrote outside its tensor");
}

void release_kept(void) {
    for (const Kept *entry = kept; entry; entry = entry->next)
        if (entry->surroundings) check_guards(entry->tensor, entry->surroundings);
    while (kept) {
        Kept *entry = kept;
        kept = entry->next;
        tn_tensor_release(entry->tensor);
        tn_tensor_release(entry->surroundings);
        free(entry->memory);
        free(entry);
    }
}

void tear_down(void) {
    release_kept();
    tn_context_release(context);
    remove_scratch_files();
}

void check_ok(tn_status status, const char *file, int line) {
    if (status != TN_OK) ck_abort_msg("%s:%d: %s", file, line, tn_last_error());
}

void check_fails(tn_status status, tn_status expected, const char *words, const char *file,
                 int line) {
    ck_assert_msg(status == expected && strstr(tn_last_error(), words), "%s:%d: status %d: %s",
                  file, line, status, tn_last_error());
}

void check_holds(const tn_tensor *tensor, const double *expected, int count, const char *file,
                 int line) {
    ck_assert_msg(tn_tensor_numel(tensor) == count, "%s:%d: %ld elements", file, line,
                  tn_tensor_numel(tensor));
    const double *values = values_of(tensor);
    for (int i = 0; i < count; i++)
        ck_assert_msg(values[i] == expected[i] || (isnan(values[i]) && isnan(expected[i])),
                      "%s:%d: element %d is %.17g, not %.17g", file, line, i, values[i],
                      expected[i]);
}

bool on_gpu(void) {
    return device.type == TN_DEVICE_CUDA;
}
int compute_capability(void) {
    const tn_device_info *info;
    OK(tn_device_describe(&info, device));
    return info->compute_capability;
}
tn_device simulator(void) {
    const int capability = compute_capability();
    return tn_sim(capability == 80   ? TN_SIM_A100
                  : capability < 90  ? TN_SIM_ADA
                  : capability == 90 ? TN_SIM_H100
                                     : TN_SIM_B200);
}
const tn_tensor *moved_to(tn_device to, const tn_tensor *tensor) {
    tn_tensor **moved = slot();
    OK(tn_to_device(context, moved, tensor, to));
    return *moved;
}
bool is_backend(const char *name) {
    return strcmp(backend->name, name) == 0;
}
bool same_ints(tn_ints a, tn_ints b) {
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.values, b.values, (size_t)a.count * sizeof *a.values) == 0);
}
tn_ints ints_of(const Dims *dims) {
    return (tn_ints){dims->sizes, dims->rank};
}

int64_t count_of(tn_ints shape) {
    int64_t count = 1;
    for (int d = 0; d < shape.count; d++)
        count *= shape.values[d];
    return count;
}

tn_tensor *number(double value) {
    tn_tensor **tensor = slot();
    OK(tn_number_float(tensor, value));
    return *tensor;
}

int64_t lay_out(int64_t *strides, tn_ints shape, Layout layout) {
    int64_t stride = layout == GAPPED ? 2 : 1;
    for (int i = 0; i < shape.count; i++) {
        int dim = layout == REVERSED ? i : shape.count - 1 - i;
        if (layout == CHANNELS_LAST && shape.count > 2 && dim > 0) dim = i == 0 ? 1 : dim + 1;
        strides[dim] = stride;
        stride = stride * shape.values[dim] + (layout == GAPPED);
    }
    return stride;
}

tn_tensor *guarded_strided(tn_ints shape, const int64_t *strides, int64_t span, int64_t offset,
                           tn_dtype dtype) {
    span += 2 * (int64_t)GUARD_ELEMENTS;
    const size_t size = (size_t)tn_dtype_describe(dtype)->size;
    const void *guards = memset(zeroed(span, size), GUARD_BYTE, (size_t)span * size);
    Kept *entry = keep();
    OK(tn_from_host(NULL, &entry->surroundings, guards, TN_INTS(span), dtype, device));
    OK(tn_as_strided(&entry->tensor, entry->surroundings, shape, (tn_ints){strides, shape.count},
                     GUARD_ELEMENTS + offset));
    return entry->tensor;
}

tn_tensor *guarded(tn_ints shape, tn_dtype dtype, Layout layout) {
    int64_t strides[MAX_RANK];
    const int64_t span = lay_out(strides, shape, layout);
    return guarded_strided(shape, strides, span, layout == MISALIGNED, dtype);
}

tn_tensor *filled(tn_tensor *tensor, const double *values) {
    tn_tensor **host = slot();
    OK(tn_wrap(host, (void *)values, tn_tensor_shape(tensor), TN_NO_INTS, TN_FLOAT64, tn_cpu(),
               NULL, NULL));
    OK(tn_copy(NULL, tensor, *host));
    return tensor;
}

tn_tensor *tensor_of(tn_ints shape, tn_dtype dtype, const double *values) {
    return filled(guarded(shape, dtype, DENSE), values);
}

tn_tensor *random_tensor(tn_ints shape, tn_dtype dtype, Layout layout, double low, double high) {
    const int64_t count = count_of(shape);
    double *values = zeroed(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        random_state = random_state * 6364136223846793005U + 1442695040888963407U;
        const double fraction = (double)(random_state >> 11) * 0x1p-53;
        values[i] = dtype == TN_BOOL ? fraction < 0.5 : low + (high - low) * fraction;
    }
    return filled(guarded(shape, dtype, layout), values);
}

double *values_of(const tn_tensor *tensor) {
    double *values = zeroed(tn_tensor_numel(tensor), sizeof *values);
    OK(tn_to_host(NULL, values, (size_t)tn_tensor_numel(tensor) * sizeof *values, tensor,
                  TN_FLOAT64));
    return values;
}

bool same_bits(const tn_tensor *a, const tn_tensor *b) {
    return tn_tensor_dtype(a) == tn_tensor_dtype(b) &&
           same_ints(tn_tensor_shape(a), tn_tensor_shape(b)) &&
           memcmp(bytes_of(a), bytes_of(b), (size_t)tn_tensor_numel(a) * element_size(a)) == 0;
}

int64_t broadcast_position(int64_t position, tn_ints whole, tn_ints shape) {
    int64_t result = 0, stride = 1;
    for (int back = 1; back <= shape.count; back++) {
        const int64_t size = shape.values[shape.count - back];
        result += position % whole.values[whole.count - back] % size * stride;
        position /= whole.values[whole.count - back];
        stride *= size;
    }
    return result;
}

static long double half_ulp(long double x, const tn_dtype_info *format) {
    if (format->kind != TN_KIND_FLOAT) return 0;
    return ldexpl(format->epsilon / 2, ilogbl(fmaxl(fabsl(x), format->smallest_normal)));
}

void check_truths(const tn_tensor *tensor, const Truth *truths, double error, const char *what) {
    const tn_dtype_info *format = tn_dtype_describe(tn_tensor_dtype(tensor));
    const double *values = values_of(tensor);
    for (int64_t i = 0, count = tn_tensor_numel(tensor); i < count; i++) {
        const long double truth = truths[i].value, slack = error * truths[i].scale;
        const bool overflows =
            isinf(values[i]) && values[i] * truth > 0 && fabsl(truth) + slack > format->highest;
        if (overflows || (isnan(truth) && isnan(values[i]))) continue;
        if (!(fabsl(values[i] - truth) <= slack + half_ulp(fabsl(truth) + slack, format)))
            ck_abort_msg("%s: %s element %ld is %.17g, not %.17Lg", what, format->name, i,
                         values[i], truth);
    }
}

double accumulator_epsilon(tn_dtype dtype) {
    return tn_dtype_describe(tn_acc_type(dtype, device.type))->epsilon / 2;
}

/* Tensors: strided views of shared storage.
 *
 * Ownership: a handle that a function stores through a pointer is the caller's to release. Handles
 * passed as arguments, or returned by value, are borrowed. Releasing NULL does nothing.
 *
 * A tensor's shape, strides and dtype never change. Strides and offsets count elements, and are not
 * negative. A negative dim counts from the end. */
#ifndef TENON_TENSOR_H
#define TENON_TENSOR_H

#include <tenon/context.h>

TN_BEGIN_DECLS

typedef struct tn_tensor tn_tensor;

/* A borrowed list of tensors. */
typedef struct tn_tensors {
    const tn_tensor *const *values;
    int count;
} tn_tensors;

typedef enum tn_memory_format {
    TN_CONTIGUOUS = 0,    /* row-major */
    TN_CHANNELS_LAST = 1, /* dim 1 varies fastest; for 3 dims or more */
} tn_memory_format;

/* New tensors, uninitialised. */
TN_CHECKED tn_status tn_empty(const tn_context *context, tn_tensor **tensor, tn_ints shape,
                              tn_dtype dtype, tn_device device);
TN_CHECKED tn_status tn_empty_strided(const tn_context *context, tn_tensor **tensor, tn_ints shape,
                                      tn_ints strides, tn_dtype dtype, tn_device device);

/* A new tensor holding a copy of row-major `values` in host memory. */
TN_CHECKED tn_status tn_from_host(const tn_context *context, tn_tensor **tensor, const void *values,
                                  tn_ints shape, tn_dtype dtype, tn_device device);

/* Copies the elements to host memory, row-major, as `dtype`. `capacity` is in bytes. */
TN_CHECKED tn_status tn_to_host(const tn_context *context, void *values, size_t capacity,
                                const tn_tensor *tensor, tn_dtype dtype);

/* A tensor over the caller's memory on `device`; TN_NO_INTS as strides means row-major. Once it and
 * its views are released, `deleter`, unless NULL, is called with `owner`. On a GPU, that
 * last release first waits for the ops that are queued on the memory. */
typedef void tn_deleter(void *owner);
TN_CHECKED tn_status tn_wrap(tn_tensor **tensor, void *data, tn_ints shape, tn_ints strides,
                             tn_dtype dtype, tn_device device, tn_deleter *deleter, void *owner);

/* Scalar operands. They promote as Python's numbers do, and combine with tensors on any device. */
TN_CHECKED tn_status tn_number_float(tn_tensor **tensor, double value);
TN_CHECKED tn_status tn_number_int(tn_tensor **tensor, int64_t value);
TN_CHECKED tn_status tn_number_bool(tn_tensor **tensor, bool value);

TN_API tn_tensor *tn_tensor_retain(const tn_tensor *tensor);
TN_API void tn_tensor_release(tn_tensor *tensor);

TN_API tn_dtype tn_tensor_dtype(const tn_tensor *tensor);
TN_API tn_device tn_tensor_device(const tn_tensor *tensor);
TN_API tn_ints tn_tensor_shape(const tn_tensor *tensor);
TN_API tn_ints tn_tensor_strides(const tn_tensor *tensor);
TN_API int64_t tn_tensor_numel(const tn_tensor *tensor);
/* The first element's address, on the tensor's device. */
TN_API void *tn_tensor_data(const tn_tensor *tensor);
TN_API bool tn_tensor_is_contiguous(const tn_tensor *tensor, tn_memory_format format);

/* Views share their input's storage. In tn_view one size may be -1, to be inferred; in tn_expand
 * -1 keeps a size. tn_slice clamps its bounds as Python does. tn_as_strided's offset counts from
 * the start of the storage. */
TN_CHECKED tn_status tn_view(tn_tensor **view, const tn_tensor *input, tn_ints shape);
TN_CHECKED tn_status tn_permute(tn_tensor **view, const tn_tensor *input, tn_ints dims);
TN_CHECKED tn_status tn_transpose(tn_tensor **view, const tn_tensor *input, int64_t dim0,
                                  int64_t dim1);
TN_CHECKED tn_status tn_slice(tn_tensor **view, const tn_tensor *input, int64_t dim, int64_t start,
                              int64_t end, int64_t step);
TN_CHECKED tn_status tn_select(tn_tensor **view, const tn_tensor *input, int64_t dim,
                               int64_t index);
TN_CHECKED tn_status tn_expand(tn_tensor **view, const tn_tensor *input, tn_ints shape);
TN_CHECKED tn_status tn_as_strided(tn_tensor **view, const tn_tensor *input, tn_ints shape,
                                   tn_ints strides, int64_t offset);

/* Views a tensor on another device that shares its memory, as the CPU, the simulated GPUs and
 * `exact` do. */
TN_CHECKED tn_status tn_view_on(tn_tensor **view, const tn_tensor *input, tn_device device);

/* These return a view if possible, and a copy otherwise. */
TN_CHECKED tn_status tn_reshape(const tn_context *context, tn_tensor **result,
                                const tn_tensor *input, tn_ints shape);
TN_CHECKED tn_status tn_contiguous(const tn_context *context, tn_tensor **result,
                                   const tn_tensor *input, tn_memory_format format);
TN_CHECKED tn_status tn_to_device(const tn_context *context, tn_tensor **result,
                                  const tn_tensor *input, tn_device device);

/* Writes `source`, broadcast and converted, into `destination`. A copy between devices is complete
 * on return. */
TN_CHECKED tn_status tn_copy(const tn_context *context, tn_tensor *destination,
                             const tn_tensor *source);

TN_END_DECLS

#endif

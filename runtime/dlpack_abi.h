/* DLPack's structs, declared from its specification: distributions' headers often predate 1.0. */
#pragma once

#include <stdint.h>

enum { DL_MAJOR_VERSION = 1, DL_FLAG_READ_ONLY = 1, DL_FLAG_IS_COPIED = 2 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };
enum { DL_FLOAT8_E4M3FN = 10, DL_FLOAT8_E5M2 = 12 }; /* since DLPack 1.1 */

typedef struct DLTensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL for row-major */
    uint64_t byte_offset;
} DLTensor;

typedef struct DLManagedTensor {
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensorVersioned *self);
    uint64_t flags;
    DLTensor dl_tensor;
} DLManagedTensorVersioned;

/* The table behind a Python type's __dlpack_c_exchange_api__. Its functions return 0 on success,
 * and otherwise set a Python exception. */
typedef struct DLPackExchangeAPI {
    uint32_t major, minor;
    const void *prev_api;
    void (*unused[3])(void); /* those for managed tensors */
    int (*dltensor_from_py_object_no_sync)(void *py_object, DLTensor *out);
    int (*current_work_stream)(int device_type, int32_t device_id, void **stream);
} DLPackExchangeAPI;

/* PyTorch's tensors, stream and allocator, with no build against PyTorch. */
#pragma once

#include "python/extension/core.h"

#include "runtime/dlpack_abi.h"

/* Both are false until attach_torch has been called. The second leaves out subclasses, which may
 * give ops a meaning of their own. */
bool is_torch_tensor(PyObject *object);
bool is_base_torch_tensor(PyObject *object);

/* The next two return false, with no exception, for what DLPack cannot describe, such as a sparse
 * tensor. The second also does so unless the tensor's memory holds its values. */
bool describe_torch_tensor(DLTensor *description, PyObject *tensor);
bool describe_torch_memory(DLTensor *description, PyObject *tensor);

/* A copy of `context` that takes its memory on `*device` from PyTorch's allocator, and on a GPU
 * queues its work on PyTorch's current stream. `*device` must outlive it. */
tn_context *context_for_torch(const tn_context *context, const tn_device *device);
/* Takes over a result of such a context, and returns PyTorch's tensor for it. NULL gives None. */
PyObject *adopt_for_torch(tn_tensor *result);

/* Lets autograd refuse a backward pass that needs what the tensor held before. */
bool note_overwritten(PyObject *tensor);

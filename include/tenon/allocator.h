/* Taking memory from the caller's allocator, such as that of a framework which embeds Tenon. */
#ifndef TENON_ALLOCATOR_H
#define TENON_ALLOCATOR_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* Provides the memory of a tensor with that layout, aligned to 64 bytes or more. It sets `*data`,
 * which may be NULL if the tensor is empty, and `*owner`, which stands for the memory from then on.
 * It runs on the thread that called the op, and reports a failure with tn_fail. */
typedef tn_status tn_allocator(void **data, void **owner, tn_ints shape, tn_ints strides,
                               tn_dtype dtype, void *user);

/* Makes the context take its new tensors on `device` from `allocate`, and on a GPU its kernels'
 * scratch memory too. A NULL `allocate` restores the library's own allocator.
 *
 * `release` gets each owner as soon as the host is done with the memory, and nothing waits for the
 * GPU. So the allocator must reuse memory in the order of the context's stream, as PyTorch's and
 * cudaMallocAsync do. While the caller captures that stream, the allocator must also keep the
 * memory for the graph. Between tn_graph_begin and tn_graph_end it is not used. */
TN_CHECKED tn_status tn_context_set_allocator(tn_context *context, tn_device device,
                                              tn_allocator *allocate, tn_deleter *release,
                                              void *user);

/* Returns the owner that a tn_allocator gave for the tensor's memory, or NULL if none did. */
TN_API void *tn_tensor_owner(const tn_tensor *tensor);

TN_END_DECLS

#endif

/* Sharing tensors with other libraries through DLPack, without copying.
 *
 * The structs are those of any dlpack.h, which this header does not need. Ordering the two sides'
 * GPU work is the caller's job. */
#ifndef TENON_DLPACK_H
#define TENON_DLPACK_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

struct DLManagedTensorVersioned; /* DLPack 1.x */
struct DLManagedTensor;          /* before that */

/* On success the tensor owns `managed`, and calls its deleter once it and its views are released.
 * On failure `managed` is still the caller's, and so is one that has no deleter. Ops refuse to
 * write to what is flagged read-only. */
TN_CHECKED tn_status tn_from_dlpack(tn_tensor **tensor, struct DLManagedTensorVersioned *managed);
TN_CHECKED tn_status tn_from_dlpack_legacy(tn_tensor **tensor, struct DLManagedTensor *managed);

/* `*managed` keeps the memory alive until its deleter is called. */
TN_CHECKED tn_status tn_to_dlpack(struct DLManagedTensorVersioned **managed,
                                  const tn_tensor *tensor);
TN_CHECKED tn_status tn_to_dlpack_legacy(struct DLManagedTensor **managed, const tn_tensor *tensor);

TN_END_DECLS

#endif

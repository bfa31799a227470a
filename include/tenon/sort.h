/* Sorting, selection and counting. Results are treated as in ops.h.
 *
 * NaN is larger than every number, and the two zeros are equal. Of equal elements, the one with the
 * lower index comes first. The exception is the torch profile, and so a simulated GPU, which breaks
 * ties as PyTorch does on that device. Indices are int64. */
#ifndef TENON_SORT_H
#define TENON_SORT_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

TN_CHECKED tn_status tn_sort(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                             const tn_tensor *input, int64_t dim, bool descending, bool stable);
TN_CHECKED tn_status tn_argsort(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                int64_t dim, bool descending, bool stable);
/* Only the torch profile leaves the results unsorted when it may. */
TN_CHECKED tn_status tn_topk(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                             const tn_tensor *input, int64_t k, int64_t dim, bool largest,
                             bool sorted);
/* The k-th smallest element, counting from 1. */
TN_CHECKED tn_status tn_kthvalue(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                                 const tn_tensor *input, int64_t k, int64_t dim, bool keepdim);

/* The next four give NaN if there is one. A median is the lower of two middle elements. */
TN_CHECKED tn_status tn_median(const tn_context *context, tn_tensor **out, const tn_tensor *input);
TN_CHECKED tn_status tn_median_dim(const tn_context *context, tn_tensor **values,
                                   tn_tensor **indices, const tn_tensor *input, int64_t dim,
                                   bool keepdim);
TN_CHECKED tn_status tn_max(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                            const tn_tensor *input, int64_t dim, bool keepdim);
TN_CHECKED tn_status tn_min(const tn_context *context, tn_tensor **values, tn_tensor **indices,
                            const tn_tensor *input, int64_t dim, bool keepdim);

/* Counts the elements in equal bins from `min` to `max`, both included. If the two are equal, the
 * range is that of the elements, and on a GPU the call waits for the stream. */
TN_CHECKED tn_status tn_histc(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              int64_t bins, double min, double max);

TN_END_DECLS

#endif

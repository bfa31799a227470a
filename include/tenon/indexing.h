/* Gathering, scattering and padding. Results are given as in <tenon/ops.h>.
 *
 * Indices are int64 or int32. One that is out of range is an error, and the call then changes
 * nothing. On a GPU, checking them waits for the stream. Entries that land on one element are
 * combined in the source's order, so every run gives the same bits. */
#ifndef TENON_INDEXING_H
#define TENON_INDEXING_H

#include <tenon/tensor.h>

TN_BEGIN_DECLS

/* The index has input's rank, and an entry for each element that moves along `dim`. */
TN_CHECKED tn_status tn_gather(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                               int64_t dim, const tn_tensor *index);
/* `src` may be a number. */
TN_CHECKED tn_status tn_scatter(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                                int64_t dim, const tn_tensor *index, const tn_tensor *src);
TN_CHECKED tn_status tn_scatter_add(const tn_context *context, tn_tensor **out,
                                    const tn_tensor *input, int64_t dim, const tn_tensor *index,
                                    const tn_tensor *src);

typedef enum tn_scatter_reduction {
    TN_SCATTER_SUM = 0,
    TN_SCATTER_PROD = 1,
    TN_SCATTER_MEAN = 2,
    TN_SCATTER_AMAX = 3,
    TN_SCATTER_AMIN = 4,
} tn_scatter_reduction;

TN_CHECKED tn_status tn_scatter_reduce(const tn_context *context, tn_tensor **out,
                                       const tn_tensor *input, int64_t dim, const tn_tensor *index,
                                       const tn_tensor *src, tn_scatter_reduction reduce,
                                       bool include_self);

/* The index is a vector, with an entry for each of the source's slices along `dim`. */
TN_CHECKED tn_status tn_index_add(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, int64_t dim, const tn_tensor *index,
                                  const tn_tensor *source, double alpha);
TN_CHECKED tn_status tn_index_copy(const tn_context *context, tn_tensor **out,
                                   const tn_tensor *input, int64_t dim, const tn_tensor *index,
                                   const tn_tensor *source);

/* A `padding_idx` of -1 names no row. */
TN_CHECKED tn_status tn_embedding_dense_backward(const tn_context *context, tn_tensor **out,
                                                 const tn_tensor *grad_output,
                                                 const tn_tensor *indices, int64_t num_weights,
                                                 int64_t padding_idx, bool scale_grad_by_freq);

/* Advanced indexing, as input[indices] in Python. Each entry is NULL for a whole dim, or indices,
 * which count from the end if they are negative, or a bool or uint8 mask of one or more dims. The
 * host counts a mask's elements, so a graph cannot record a call with one. */
TN_CHECKED tn_status tn_index(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                              tn_tensors indices);
TN_CHECKED tn_status tn_index_put(const tn_context *context, tn_tensor **out,
                                  const tn_tensor *input, tn_tensors indices,
                                  const tn_tensor *values, bool accumulate);

typedef enum tn_pad_mode {
    TN_PAD_CONSTANT = 0,
    TN_PAD_REFLECT = 1,
    TN_PAD_REPLICATE = 2,
    TN_PAD_CIRCULAR = 3,
} tn_pad_mode;

/* `pad` holds the elements to add before and after the last dim, then the dim before it, and so on.
 * Negative numbers crop. Only TN_PAD_CONSTANT takes a `value` other than 0, or over three dims. */
TN_CHECKED tn_status tn_pad(const tn_context *context, tn_tensor **out, const tn_tensor *input,
                            tn_ints pad, tn_pad_mode mode, double value);
TN_CHECKED tn_status tn_reflection_pad_backward(const tn_context *context, tn_tensor **out,
                                                const tn_tensor *grad_output,
                                                const tn_tensor *input, tn_ints padding);
TN_CHECKED tn_status tn_replication_pad_backward(const tn_context *context, tn_tensor **out,
                                                 const tn_tensor *grad_output,
                                                 const tn_tensor *input, tn_ints padding);

TN_END_DECLS

#endif

/* The op table: a row for each op that can be called by name. ops/ defines each op_NAME. An op
 * that is an elementwise function of the same name has its row in functions/table.h instead. */
#pragma once

#include "dispatch/op.h"

// clang-format off
#define OP_TABLE(ROW)                 \
    ROW(sub)                          \
    ROW(reciprocal)                   \
    ROW(isnan)                        \
    ROW(isposinf)                     \
    ROW(isneginf)                     \
    ROW(logical_not)                  \
    ROW(bitwise_not)                  \
    ROW(relu)                         \
    ROW(threshold)                    \
    ROW(hardtanh)                     \
    ROW(prelu)                        \
    ROW(prelu_kernel)                 \
    ROW(prelu_kernel_backward)        \
    ROW(glu_backward)                 \
    ROW(selu)                         \
    ROW(celu)                         \
    ROW(masked_fill)                  \
    ROW(to)                           \
    ROW(sum)                          \
    ROW(mean)                         \
    ROW(prod)                         \
    ROW(var)                          \
    ROW(std)                          \
    ROW(vector_norm)                  \
    ROW(amax)                         \
    ROW(amin)                         \
    ROW(any)                          \
    ROW(all)                          \
    ROW(argmax)                       \
    ROW(argmin)                       \
    ROW(logsumexp)                    \
    ROW(cumsum)                       \
    ROW(cumprod)                      \
    ROW(sort)                         \
    ROW(argsort)                      \
    ROW(topk)                         \
    ROW(kthvalue)                     \
    ROW(max)                          \
    ROW(min)                          \
    ROW(median)                       \
    ROW(median_dim)                   \
    ROW(histc)                        \
    ROW(softmax)                      \
    ROW(log_softmax)                  \
    ROW(softmax_backward_data)        \
    ROW(log_softmax_backward_data)    \
    ROW(batch_norm)                   \
    ROW(native_batch_norm)            \
    ROW(native_batch_norm_backward)   \
    ROW(layer_norm)                   \
    ROW(native_layer_norm)            \
    ROW(native_layer_norm_backward)   \
    ROW(group_norm)                   \
    ROW(native_group_norm)            \
    ROW(native_group_norm_backward)   \
    ROW(rms_norm)                     \
    ROW(fused_rms_norm)               \
    ROW(fused_rms_norm_backward)      \
    ROW(weight_norm_interface)        \
    ROW(weight_norm_backward)         \
    ROW(interpolate)                  \
    ROW(interpolate_backward)         \
    ROW(cdist)                        \
    ROW(cdist_backward)               \
    ROW(matmul)                       \
    ROW(bmm)                          \
    ROW(addmm)                        \
    ROW(baddbmm)                      \
    ROW(linear)                       \
    ROW(int_mm)                       \
    ROW(scaled_mm)                    \
    ROW(grouped_mm)                   \
    ROW(mma)                          \
    ROW(scaled_dot_product_attention) \
    ROW(lstm)                         \
    ROW(gru)                          \
    ROW(rnn_tanh)                     \
    ROW(rnn_relu)                     \
    ROW(conv1d)                       \
    ROW(attention_backward)           \
    ROW(conv2d)                       \
    ROW(conv3d)                       \
    ROW(conv_transpose1d)             \
    ROW(conv_transpose2d)             \
    ROW(conv_transpose3d)             \
    ROW(convolution)                  \
    ROW(convolution_backward)         \
    ROW(max_pool1d)                   \
    ROW(max_pool2d)                   \
    ROW(max_pool3d)                   \
    ROW(max_pool1d_with_indices)      \
    ROW(max_pool2d_with_indices)      \
    ROW(max_pool3d_with_indices)      \
    ROW(max_pool2d_with_indices_backward) \
    ROW(max_pool3d_with_indices_backward) \
    ROW(avg_pool1d)                   \
    ROW(avg_pool2d)                   \
    ROW(avg_pool3d)                   \
    ROW(avg_pool2d_backward)          \
    ROW(avg_pool3d_backward)          \
    ROW(adaptive_avg_pool1d)          \
    ROW(adaptive_avg_pool2d)          \
    ROW(adaptive_avg_pool3d)          \
    ROW(adaptive_avg_pool2d_backward) \
    ROW(adaptive_avg_pool3d_backward) \
    ROW(adaptive_max_pool1d)          \
    ROW(adaptive_max_pool2d)          \
    ROW(adaptive_max_pool3d)          \
    ROW(adaptive_max_pool2d_backward) \
    ROW(adaptive_max_pool3d_backward) \
    ROW(im2col)                       \
    ROW(col2im)                       \
    ROW(index_select)                 \
    ROW(embedding)                    \
    ROW(embedding_dense_backward)     \
    ROW(gather)                       \
    ROW(scatter)                      \
    ROW(scatter_add)                  \
    ROW(scatter_reduce)               \
    ROW(index)                        \
    ROW(index_put)                    \
    ROW(index_add)                    \
    ROW(index_copy)                   \
    ROW(pad)                          \
    ROW(reflection_pad_backward)      \
    ROW(replication_pad_backward)     \
    ROW(cat)                          \
    ROW(tril)                         \
    ROW(triu)                         \
    ROW(full)                         \
    ROW(arange)                       \
    ROW(linspace)                     \
    ROW(uniform)                      \
    ROW(normal)
// clang-format on

#define DECLARE_OP(name) extern const Op op_##name;
OP_TABLE(DECLARE_OP)
#define OP(name, file, inputs, scalars, flags) DECLARE_OP(name)
#define FUNCTION(name, file, inputs, scalars, flags)
#include "functions/table.h"
#undef DECLARE_OP

tn_status find_op(const Op **op, const char *name);

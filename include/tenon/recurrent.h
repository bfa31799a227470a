/* Recurrent layers, as torch.nn.LSTM, GRU and RNN compute them outside training. */
#ifndef TENON_RECURRENT_H
#define TENON_RECURRENT_H

#include <tenon/ops.h>

TN_BEGIN_DECLS

typedef struct tn_rnn_layers {
    /* For each direction of each layer: weight_ih and weight_hh; bias_ih and bias_hh if there are
     * biases; and weight_hr if an LSTM's `hx` and `cx` differ in size. */
    tn_tensors params;
    int64_t num_layers;
    bool has_biases, bidirectional, batch_first;
} tn_rnn_layers;

/* `input` is [steps, batch, features], or has the batch first. The states are
 * [layers * directions, batch, size]. On a GPU the matmuls follow `conv_tf32`, as cuDNN's do. */
TN_CHECKED tn_status tn_lstm(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                             tn_tensor **cy, const tn_tensor *input, const tn_tensor *hx,
                             const tn_tensor *cx, tn_rnn_layers layers);
TN_CHECKED tn_status tn_gru(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                            const tn_tensor *input, const tn_tensor *hx, tn_rnn_layers layers);
TN_CHECKED tn_status tn_rnn_tanh(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                                 const tn_tensor *input, const tn_tensor *hx, tn_rnn_layers layers);
TN_CHECKED tn_status tn_rnn_relu(const tn_context *context, tn_tensor **out, tn_tensor **hy,
                                 const tn_tensor *input, const tn_tensor *hx, tn_rnn_layers layers);

TN_END_DECLS

#endif

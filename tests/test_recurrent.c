/* Recurrent layers. python/tests compares deep ones with PyTorch's. */
#include "tests/harness.h"

#include <float.h>

enum { STEPS = 3 };
static const double inputs[STEPS] = {0.5, -1, 2}, w_ih[] = {0.5, -0.25, 1, 0.75},
                    w_hh[] = {-0.5, 1, 0.25, 0.5}, b_ih[] = {0.25, 1, -0.5, 0},
                    b_hh[] = {0, 0.5, 0.75, -1};

static long double logistic(long double x) {
    return 1 / (1 + expl(-x));
}

static long double from_input(int gate, int step) {
    return w_ih[gate] * inputs[step] + b_ih[gate];
}

static long double from_hidden(int gate, long double hidden) {
    return w_hh[gate] * hidden + b_hh[gate];
}

/* One layer with a single feature and a single hidden value. */
static tn_rnn_layers one_layer(const tn_tensor **params, int64_t gates) {
    params[0] = tensor_of(TN_INTS(gates, 1), TN_FLOAT64, w_ih);
    params[1] = tensor_of(TN_INTS(gates, 1), TN_FLOAT64, w_hh);
    params[2] = tensor_of(TN_INTS(gates), TN_FLOAT64, b_ih);
    params[3] = tensor_of(TN_INTS(gates), TN_FLOAT64, b_hh);
    return (tn_rnn_layers){{params, 4}, .num_layers = 1, .has_biases = true};
}

static tn_tensor *state(double value) {
    return tensor_of(TN_INTS(1, 1, 1), TN_FLOAT64, &value);
}

static tn_tensor *sequence(void) {
    return tensor_of(TN_INTS(STEPS, 1, 1), TN_FLOAT64, inputs);
}

START_TEST(lstm_follows_its_equations) {
    const tn_tensor *params[4];
    tn_tensor **output = slot(), **hy = slot(), **cy = slot();
    OK(tn_lstm(context, output, hy, cy, sequence(), state(1), state(-2), one_layer(params, 4)));
    Truth truths[STEPS];
    long double h = 1, c = -2;
    for (int t = 0; t < STEPS; t++) {
        long double sums[4];
        for (int gate = 0; gate < 4; gate++)
            sums[gate] = from_input(gate, t) + from_hidden(gate, h);
        c = logistic(sums[1]) * c + logistic(sums[0]) * tanhl(sums[2]);
        h = logistic(sums[3]) * tanhl(c);
        truths[t] = (Truth){h, 1};
    }
    check_truths(*output, truths, 8 * DBL_EPSILON, "the output");
    check_truths(*hy, &truths[STEPS - 1], 8 * DBL_EPSILON, "hy");
    check_truths(*cy, &(Truth){c, 2}, 8 * DBL_EPSILON, "cy");
}
END_TEST

START_TEST(gru_follows_its_equations) {
    const tn_tensor *params[4];
    tn_tensor **output = slot();
    OK(tn_gru(context, output, slot(), sequence(), state(1), one_layer(params, 3)));
    Truth truths[STEPS];
    long double h = 1;
    for (int t = 0; t < STEPS; t++) {
        const long double reset = logistic(from_input(0, t) + from_hidden(0, h)),
                          update = logistic(from_input(1, t) + from_hidden(1, h));
        h = (1 - update) * tanhl(from_input(2, t) + reset * from_hidden(2, h)) + update * h;
        truths[t] = (Truth){h, 1};
    }
    check_truths(*output, truths, 8 * DBL_EPSILON, "the output");
}
END_TEST

START_TEST(the_second_direction_runs_backward) {
    const tn_tensor *one = tensor_of(TN_INTS(1, 1), TN_FLOAT64, (double[]){1}),
                    *zeros = tensor_of(TN_INTS(2, 1, 1), TN_FLOAT64, (double[]){0, 0}),
                    *params[] = {one, one, one, one};
    tn_tensor **output = slot(), **hy = slot();
    OK(tn_rnn_relu(context, output, hy, sequence(), zeros,
                   (tn_rnn_layers){{params, 4}, .num_layers = 1, .bidirectional = true}));
    HOLDS(*output, 0.5, 1.5, 0, 1, 2, 2);
    HOLDS(*hy, 2, 1.5);
}
END_TEST

START_TEST(bad_arguments_are_named) {
    const tn_tensor *params[4];
    tn_rnn_layers layers = one_layer(params, 4);
    FAILS(tn_gru(context, slot(), slot(), sequence(), state(0), layers), TN_ERROR_SHAPE,
          "weight_ih is float64[4, 1], not float64[3, 1]");
    FAILS(tn_lstm(context, slot(), slot(), slot(), sequence(), state(0), sequence(), layers),
          TN_ERROR_SHAPE, "'cx'");
    FAILS(tn_rnn_tanh(context, slot(), slot(), params[0], state(0), layers), TN_ERROR_SHAPE,
          "3 dims");
    layers.num_layers = 2;
    FAILS(tn_lstm(context, slot(), slot(), slot(), sequence(), state(0), state(0), layers),
          TN_ERROR_ARGUMENT, "4 for each of 2 layers");
}
END_TEST

void add_recurrent_tests(TCase *tests) {
    tcase_add_test(tests, lstm_follows_its_equations);
    tcase_add_test(tests, gru_follows_its_equations);
    tcase_add_test(tests, the_second_direction_runs_backward);
    tcase_add_test(tests, bad_arguments_are_named);
}

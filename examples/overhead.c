/* Times the smallest call: an add of 16 elements, whose result is allocated and released.
 * Usage: overhead [--device cuda] */
#include "model.h"

enum { PASSES = 10 };

/* A pass takes ten milliseconds or more. Shorter passes could all fall in one slow spell of the
 * machine. */
static int calls_per_pass(const tn_tensor *x) {
    return tn_tensor_device(x).type == TN_DEVICE_CPU ? 100000 : 10000;
}

static void add_many_times(void *x) {
    for (int left = calls_per_pass(x); left > 0; left--) {
        tn_tensor *sum = NULL;
        check(tn_add(NULL, &sum, x, x, 1));
        tn_tensor_release(sum);
    }
}

int main(int count, char **arguments) {
    const float values[16] = {1, 2, 3};
    Model model = {.timed_passes = PASSES};
    tn_tensor *x;
    check(tn_device_parse(&model.device, count > 1 ? arguments[count - 1] : "cpu"));
    check(tn_from_host(NULL, &x, values, TN_INTS(16), TN_FLOAT32, model.device));
    time_passes(&model, add_many_times, x, calls_per_pass(x), "a call");
    tn_tensor_release(x);
    return 0;
}

/* Times the smallest call: an add of 16 elements, whose result is allocated and released.
 * Usage: overhead [--device cuda] */
#include "model.h"

enum { CALLS = 10000, PASSES = 10 };

static void add_many_times(void *x) {
    for (int i = 0; i < CALLS; i++) {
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
    time_passes(&model, add_many_times, x, CALLS, "a call");
    tn_tensor_release(x);
    return 0;
}

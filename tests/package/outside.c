#include <stdio.h>
#include <tenon/tenon.h>

/* The library has an internal function of this name, which must not clash with ours. */
int dispatch(void);

int dispatch(void) {
    tn_tensor *counted = NULL, *total = NULL;
    float value = 0;
    const bool failed = tn_arange(NULL, &counted, 0, 1, 1, TN_FLOAT32, tn_cpu()) ||
                        tn_exp(NULL, &total, counted) ||
                        tn_to_host(NULL, &value, sizeof value, total, TN_FLOAT32);
    if (failed) fprintf(stderr, "%s\n", tn_last_error());
    tn_tensor_release(counted);
    tn_tensor_release(total);
    return value != 1;
}

int main(void) {
    return dispatch();
}

#include <stdio.h>
#include <tenon/tenon.h>

/* The library has an internal function of this name, which must not clash with ours. */
int dispatch(void);

/* Long enough for the vectorised loop of `where`, which Clang gets wrong under -fopenmp-simd. */
enum { COUNT = 64 };

int dispatch(void) {
    tn_tensor *counted = NULL, *powers = NULL, *is_positive = NULL, *chosen = NULL;
    float values[COUNT] = {0};
    bool failed = tn_arange(NULL, &counted, 0, COUNT, 1, TN_FLOAT32, tn_cpu()) ||
                  tn_exp(NULL, &powers, counted) || tn_to(NULL, &is_positive, counted, TN_BOOL) ||
                  tn_where(NULL, &chosen, is_positive, counted, powers) ||
                  tn_to_host(NULL, values, sizeof values, chosen, TN_FLOAT32);
    if (failed) fprintf(stderr, "%s\n", tn_last_error());
    for (int i = 0; i < COUNT && !failed; i++) {
        failed = values[i] != (float)(i > 0 ? i : 1);
        if (failed) fprintf(stderr, "element %d is %g\n", i, (double)values[i]);
    }
    tn_tensor_release(counted);
    tn_tensor_release(powers);
    tn_tensor_release(is_positive);
    tn_tensor_release(chosen);
    return failed;
}

/* The H100's machine file must be found, wherever the library has been put. */
static bool lacks_machine_file(void) {
    tn_machine *machine = NULL;
    const bool failed = tn_machine_load_shipped(&machine);
    if (failed) fprintf(stderr, "%s\n", tn_last_error());
    tn_machine_release(machine);
    return failed;
}

int main(void) {
    return dispatch() || lacks_machine_file();
}

/* Sums the rows of a matrix. Usage: first [--device cuda] */
#include <stdio.h>
#include <tenon/tenon.h>

int main(int count, char **arguments) {
    const float values[] = {1, 2, 3, 4, 5, 6};
    float sums[2] = {0};
    tn_device device;
    tn_tensor *x = NULL, *y = NULL;
    const bool failed = tn_device_parse(&device, count > 1 ? arguments[count - 1] : "cpu") ||
                        tn_from_host(NULL, &x, values, TN_INTS(2, 3), TN_FLOAT32, device) ||
                        tn_sum(NULL, &y, x, TN_INTS(1), false, TN_NO_DTYPE) ||
                        tn_to_host(NULL, sums, sizeof sums, y, TN_FLOAT32);
    if (failed) fprintf(stderr, "%s\n", tn_last_error());
    if (!failed) printf("%g %g\n", (double)sums[0], (double)sums[1]);
    tn_tensor_release(x);
    tn_tensor_release(y);
    return failed;
}

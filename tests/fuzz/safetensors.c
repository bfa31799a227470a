/* The input is a safetensors file. */
#include "tests/fuzz/support.h"

#include <stdlib.h>
#include <string.h>

/* A mutation of the header would seldom also get its length right, so it is tried both as it is
 * and with the header ending at the last brace. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    load_and_read(file_holding(data, size));
    const uint8_t *brace = memrchr(data, '}', size);
    uint64_t length;
    if (!brace || (size_t)(brace - data) < sizeof length) return 0;
    length = (size_t)(brace + 1 - data) - sizeof length;
    uint8_t *mended = malloc(size);
    expect(mended, "memory for the input");
    memcpy(memcpy(mended, data, size), &length, sizeof length);
    load_and_read(file_holding(mended, size));
    free(mended);
    return 0;
}

/* The input is a .npy file. */
#include "tests/fuzz/support.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char magic[] = "\x93NUMPY";
    if (size >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0)
        load_and_read(file_holding(data, size));
    return 0;
}

#include <tenon/base.h>

const char *tn_version(void) {
    return TENON_VERSION;
}

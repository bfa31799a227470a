#include "tools/harness/harness.h"

#include "tools/harness/ceilings.h"
#include "tools/harness/stopwatch.h"

void release_harness(Harness *harness) {
    release_stopwatches(harness);
    forget_ceilings(harness);
}

/* More threads than cores raise no ceiling. */
bool find_hardware(Harness *harness, Hardware *hardware, tn_device device, int threads) {
    *hardware = (Hardware){device.type == TN_DEVICE_CUDA ? device : tn_cpu(), 0};
    const tn_device_info *info;
    if (!went_well(harness, tn_device_describe(&info, hardware->device))) return false;
    if (!is_gpu(*hardware))
        hardware->threads = threads > 0 && threads < info->processors ? threads : info->processors;
    return true;
}

bool went_well(Harness *harness, tn_status status) {
    return status == TN_OK || give_up(harness, tn_last_error());
}

bool give_up(Harness *harness, const char *reason) {
    harness->error = printable(reason);
    return false;
}

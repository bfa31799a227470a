#include "distributed/transport.h"

static tn_status refuse(tn_group *group, tn_device device) {
    (void)group, (void)device;
    return tn_fail(TN_ERROR_UNSUPPORTED, "this build has no NCCL, which tensors on GPUs need");
}

const Transport nccl_transport = {.prepare = refuse};

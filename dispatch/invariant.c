#include "dispatch/invariant.h"

/* A generation's tensor cores are those of the next GPU that is built in: a T4 adds as an A100
 * does, and an A10 as an L40S. */
static const Machine *machine_of_generation(int compute_capability) {
    static const int by_age[] = {TN_SIM_V100, TN_SIM_A100, TN_SIM_ADA, TN_SIM_H100};
    for (int i = 0; i < COUNT_OF(by_age); i++)
        if (machine_at(by_age[i])->info.compute_capability >= compute_capability)
            return machine_at(by_age[i]);
    return machine_at(TN_SIM_B200);
}

const Machine *tensor_cores_of(tn_device device) {
    const tn_device_info *gpu;
    if (device.type == TN_DEVICE_SIM) return machine_at(device.index);
    if (device.type == TN_DEVICE_CUDA && tn_device_describe(&gpu, device) == TN_OK)
        return machine_of_generation(gpu->compute_capability);
    return machine_at(TN_SIM_H100);
}

#include "dispatch/invariant.h"

/* A T4 has no simulator. Its tensor cores add float16 products as an A100's do. */
static const Machine turing = {{.compute_capability = 75},
                               .tensor_cores = {[TN_FLOAT16] = {8, 24, -132}}};

/* Any other GPU has the tensor cores of the next that is built in, as an A10 has an L40S's. */
static const Machine *machine_of_generation(int compute_capability) {
    static const int by_age[] = {TN_SIM_A100, TN_SIM_ADA, TN_SIM_H100};
    if (compute_capability < 80) return &turing;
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

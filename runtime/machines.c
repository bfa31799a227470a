#include "runtime/machines.h"

#include "runtime/host.h"

enum { MIB = 1 << 20, NO_FLOOR = -300 };
static const int64_t GIB = 1 << 30;

/* The tensor cores are as Khattak and Mikaitis found them (arXiv:2512.07004). Both float8
 * formats use the entry of e4m3fn. */
static const Machine machines[] = {
    [TN_SIM_H100] = {{"sim:h100", "NVIDIA H100 SXM", "float64 tf32 bfloat16 float16 float8 int8",
                      80 * GIB, 50L * MIB, 132, 90, 2},
                     {[TN_FLOAT16] = {16, 25, -133},
                      [TN_BFLOAT16] = {16, 25, -133},
                      [TN_TF32] = {8, 25, -133},
                      [TN_FLOAT8_E4M3FN] = {32, 13, -133}}},
    [TN_SIM_V100] = {{"sim:v100", "NVIDIA V100", "float16", 32 * GIB, 6L * MIB, 80, 70, 2},
                     {[TN_FLOAT16] = {4, 23, NO_FLOOR}}},
    [TN_SIM_A100] =
        {{"sim:a100", "NVIDIA A100", "float64 tf32 bfloat16 float16 int8", 80 * GIB, 40L * MIB, 108,
          80, 2},
         {[TN_FLOAT16] = {8, 24, -132}, [TN_BFLOAT16] = {8, 24, -132}, [TN_TF32] = {4, 24, -132}}},
    [TN_SIM_ADA] = {{"sim:ada", "NVIDIA L40S", "tf32 bfloat16 float16 float8 int8", 48 * GIB,
                     96L * MIB, 142, 89, 64},
                    {[TN_FLOAT16] = {8, 24, -132},
                     [TN_BFLOAT16] = {8, 24, -132},
                     [TN_TF32] = {4, 24, -132},
                     [TN_FLOAT8_E4M3FN] = {16, 13, -132}}},
    [TN_SIM_B200] = {{"sim:b200", "NVIDIA B200", "float64 tf32 bfloat16 float16 float8 int8",
                      180 * GIB, 126L * MIB, 148, 100, 2},
                     {[TN_FLOAT16] = {16, 25, -133},
                      [TN_BFLOAT16] = {16, 25, -133},
                      [TN_TF32] = {8, 25, -133},
                      [TN_FLOAT8_E4M3FN] = {32, 25, -133}}},
};

const Machine *machine_at(int index) {
    return index >= 0 && index < COUNT_OF(machines) ? &machines[index] : NULL;
}

static tn_status sim_count(int *count) {
    *count = COUNT_OF(machines);
    return TN_OK;
}

static tn_status sim_describe(const tn_device_info **info, int index) {
    *info = &machines[index].info;
    return TN_OK;
}

static tn_status exact_describe(const tn_device_info **info, int index) {
    static const tn_device_info exact = {"exact", "the true result, rounded once", .features = ""};
    (void)index;
    *info = &exact;
    return TN_OK;
}

const Driver sim_driver = {.count = sim_count, .describe = sim_describe};
const Driver exact_driver = {.count = count_one, .describe = exact_describe};

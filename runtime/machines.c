#include "runtime/machines.h"

#include "runtime/host.h"
#include "runtime/machine_file/contents.h"

#include <stdlib.h>
#include <string.h>

enum { MIB = 1 << 20, NO_FLOOR = -300 };
static const int64_t GIB = 1 << 30;

/* The tensor cores are as Khattak and Mikaitis found them (arXiv:2512.07004). Both float8
 * formats use the entry of e4m3fn. */
static const Machine machines[] = {
    [TN_SIM_H100] = {{"sim:h100", "NVIDIA H100 SXM", "float64 tf32 bfloat16 float16 float8 int8",
                      80 * GIB, 50L * MIB, 132, 90, 2},
                     .tensor_cores = {[TN_FLOAT16] = {16, 25, -133},
                                      [TN_BFLOAT16] = {16, 25, -133},
                                      [TN_TF32] = {8, 25, -133},
                                      [TN_FLOAT8_E4M3FN] = {32, 13, -133}}},
    [TN_SIM_V100] = {{"sim:v100", "NVIDIA V100", "float16", 32 * GIB, 6L * MIB, 80, 70, 2},
                     .tensor_cores = {[TN_FLOAT16] = {4, 23, NO_FLOOR}}},
    [TN_SIM_A100] = {{"sim:a100", "NVIDIA A100", "float64 tf32 bfloat16 float16 int8", 80 * GIB,
                      40L * MIB, 108, 80, 2},
                     .tensor_cores = {[TN_FLOAT16] = {8, 24, -132},
                                      [TN_BFLOAT16] = {8, 24, -132},
                                      [TN_TF32] = {4, 24, -132}}},
    [TN_SIM_ADA] = {{"sim:ada", "NVIDIA L40S", "tf32 bfloat16 float16 float8 int8", 48 * GIB,
                     96L * MIB, 142, 89, 64},
                    .tensor_cores = {[TN_FLOAT16] = {8, 24, -132},
                                     [TN_BFLOAT16] = {8, 24, -132},
                                     [TN_TF32] = {4, 24, -132},
                                     [TN_FLOAT8_E4M3FN] = {16, 13, -132}}},
    [TN_SIM_B200] = {{"sim:b200", "NVIDIA B200", "float64 tf32 bfloat16 float16 float8 int8",
                      180 * GIB, 126L * MIB, 148, 100, 2},
                     .tensor_cores = {[TN_FLOAT16] = {16, 25, -133},
                                      [TN_BFLOAT16] = {16, 25, -133},
                                      [TN_TF32] = {8, 25, -133},
                                      [TN_FLOAT8_E4M3FN] = {32, 25, -133}}},
};

/* A device is a plain value that anyone may keep, so a file that has become one is never freed. */
typedef struct FileMachine {
    Machine machine;
    int index;
    const struct FileMachine *older;
    char name[];
} FileMachine;

enum { FIRST_FILE_INDEX = 1000 }; /* leaves room for more built-in GPUs */
static const char sim_prefix[] = "sim:";
static _Atomic(const FileMachine *) newest;

const Machine *machine_at(int index) {
    if (index >= 0 && index < COUNT_OF(machines)) return &machines[index];
    for (const FileMachine *each = newest; each; each = each->older)
        if (each->index == index) return &each->machine;
    return NULL;
}

/* The header has the checksum, so a file that has been written anew becomes another device. */
static const FileMachine *find_file(const FileMachine *each, const char *path,
                                    const MachineHeader *header) {
    while (each && (memcmp(&each->machine.file->header, header, sizeof *header) != 0 ||
                    strcmp(each->name + strlen(sim_prefix), path) != 0))
        each = each->older;
    return each;
}

/* Adds the machine to the list, unless another thread has added that file, and returns the entry.
 */
static const FileMachine *publish(FileMachine *added, const char *path) {
    const FileMachine *older = newest;
    do {
        const FileMachine *twin = find_file(older, path, &added->machine.file->header);
        if (twin) return twin;
        added->older = older;
        added->index = older ? older->index + 1 : FIRST_FILE_INDEX;
    } while (!atomic_compare_exchange_weak(&newest, &older, added));
    return added;
}

tn_status machine_of_file(int *index, const char *path) {
    MachineHeader header;
    TRY(read_machine_header(&header, path));
    const FileMachine *entry = find_file(newest, path, &header);
    if (!entry) {
        tn_machine *file;
        TRY(tn_machine_load(&file, path));
        FileMachine *added = malloc(sizeof *added + sizeof sim_prefix + strlen(path));
        if (added) {
            added->machine = file->description.gpu;
            added->machine.file = file;
            added->machine.info.name = added->name;
            stpcpy(stpcpy(added->name, sim_prefix), path);
            entry = publish(added, path);
        }
        if (!added || entry != added) {
            free(added);
            tn_machine_release(file);
        }
    }
    if (!entry) return OUT_OF_MEMORY();
    *index = entry->index;
    return TN_OK;
}

static tn_status sim_count(int *count) {
    *count = COUNT_OF(machines);
    return TN_OK;
}

static tn_status sim_describe(const tn_device_info **info, int index) {
    *info = &machine_at(index)->info;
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

/* Finds the H100's machine file. It lies beside the shared library. A program that links
 * statically has no such place, so the static library holds a copy: see machines/embedded.c. */
#include "runtime/machine_file/contents.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Both are null in the shared library. */
extern const uint8_t embedded_h100[] __attribute__((weak, visibility("hidden")));
extern const uint8_t embedded_h100_end[] __attribute__((weak, visibility("hidden")));

static tn_status load_beside_library(tn_machine **machine) {
    static const char name[] = "tenon-machines/h100.tenon";
    char library[PATH_MAX], path[PATH_MAX + sizeof name];
    Dl_info self;
    if (!dladdr(name, &self) || !realpath(self.dli_fname, library))
        return FAIL(TN_ERROR_IO, "cannot find the library's folder, which should hold %s", name);
    snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(library, '/') - library), library, name);
    return tn_machine_load(machine, path);
}

static tn_status load(tn_machine **machine) {
    if (!embedded_h100) return load_beside_library(machine);
    return machine_from_memory(machine, embedded_h100,
                               (uintptr_t)embedded_h100_end - (uintptr_t)embedded_h100);
}

/* Threads that come at once may each read the file, and the first to finish publishes its copy.
 * There is no lock that a fork could leave held, and a failure is not remembered. */
tn_status shipped_machine(const tn_machine **machine) {
    static _Atomic(tn_machine *) shipped;
    tn_machine *published = atomic_load(&shipped), *loaded;
    if (!published) {
        TRY(blame(load(&loaded), "the H100's machine file, which is part of Tenon"));
        if (atomic_compare_exchange_strong(&shipped, &published, loaded))
            published = loaded;
        else
            tn_machine_release(loaded);
    }
    *machine = published;
    return TN_OK;
}

tn_status tn_machine_load_shipped(tn_machine **machine) {
    TRY(REQUIRE(machine));
    const tn_machine *shipped;
    TRY(shipped_machine(&shipped));
    *machine = tn_machine_retain((tn_machine *)shipped);
    return TN_OK;
}

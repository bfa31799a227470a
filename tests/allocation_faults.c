/* In the tests' copy of the library, calls to malloc and its kin come to the faulty_ functions
 * here. The allocations of libc, MPFR and NVIDIA's libraries are left alone. */
#include "tests/allocation_faults.h"

#include "runtime/driver.h"
#include "tests/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>

static atomic_bool injecting, lasts, refused;
static atomic_int successes_left;
static _Atomic int64_t held;

void begin_allocation_faults(int successes, bool lasting) {
    successes_left = successes;
    lasts = lasting;
    refused = false;
    injecting = true;
}

bool end_allocation_faults(void) {
    injecting = false;
    return refused;
}

void empty_caches(void) {
    OK(tn_memory_release_cache(tn_cpu()));
    OK(tn_memory_release_cache(device));
}

int64_t allocations_held(void) {
    empty_caches();
    return held;
}

static bool grants(void) {
    if (!injecting || successes_left-- > 0) return true;
    injecting = lasts;
    refused = true;
    errno = ENOMEM;
    return false;
}

static void *counted(void *memory) {
    held += memory != NULL;
    return memory;
}

static const Driver *real_driver;
static ModuleEntry *real_entry;

static tn_status allocate_on_gpu(void **data, int index, size_t bytes) {
    const tn_status status = grants() ? real_driver->allocate(data, index, bytes) : TN_ERROR_MEMORY;
    held += status == TN_OK;
    return status;
}

static void free_on_gpu(int index, void *data) {
    held--;
    real_driver->free(index, data);
}

static const Module *enter_module(void (*report_error)(const char *message)) {
    static Module module;
    static Driver driver;
    module = *real_entry(report_error);
    real_driver = module.driver;
    driver = *real_driver;
    driver.allocate = allocate_on_gpu;
    driver.free = free_on_gpu;
    module.driver = &driver;
    return &module;
}

void *faulty_malloc(size_t size) {
    return grants() ? counted(malloc(size)) : NULL;
}

void *faulty_calloc(size_t count, size_t size) {
    return grants() ? counted(calloc(count, size)) : NULL;
}

void *faulty_realloc(void *old, size_t size) {
    if (!old) return faulty_malloc(size);
    return grants() ? realloc(old, size) : NULL;
}

char *faulty_strdup(const char *text) {
    return grants() ? counted(strdup(text)) : NULL;
}

int faulty_posix_memalign(void **memory, size_t alignment, size_t size) {
    const int error = grants() ? posix_memalign(memory, alignment, size) : ENOMEM;
    held += error == 0;
    return error;
}

void faulty_free(void *memory) {
    held -= memory != NULL;
    free(memory);
}

/* The CUDA module is given a driver that can refuse. */
void *faulty_dlsym(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    if (!symbol || strcmp(name, "tn_cuda_module") != 0) return symbol;
    memcpy(&real_entry, &symbol, sizeof symbol);
    memcpy(&symbol, &(ModuleEntry *){enter_module}, sizeof symbol);
    return symbol;
}

__attribute__((constructor)) static void include_jansson(void) {
    json_set_alloc_funcs(faulty_malloc, faulty_free);
}

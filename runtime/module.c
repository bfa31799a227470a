#include "runtime/module.h"

#include "runtime/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char module_name[] = "libtenon_cuda.so." TENON_VERSION;
static const Module *loaded;
static Text failure;

static void report_error(const char *message) {
    set_error("%s", message);
}

/* Looks beside the binary that holds this code, and then along the loader's path. */
static void *open_module(void) {
    Dl_info self;
    const char *slash = dladdr(module_name, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
                 module_name);
        if (access(path, F_OK) == 0) return dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return dlopen(module_name, RTLD_NOW | RTLD_LOCAL);
}

static void load_module(void) {
    void *library = open_module();
    void *symbol = library ? dlsym(library, "tn_cuda_module") : NULL;
    if (!symbol) {
        text_append(&failure, "%s", dlerror());
        return;
    }
    ModuleEntry *entry;
    memcpy(&entry, &symbol, sizeof entry); /* ISO C has no cast from data to code */
    const Module *module = entry(report_error);
    if (strcmp(module->version, TENON_VERSION) == 0)
        loaded = module;
    else
        text_append(&failure, "it is of version %s, not %s", module->version, TENON_VERSION);
}

tn_status cuda_module(const Module **module) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_module);
    if (!loaded)
        return FAIL(TN_ERROR_DEVICE,
                    "no GPU can be used: the CUDA backend was not built or does not load (%s)",
                    failure.chars);
    *module = loaded;
    return TN_OK;
}

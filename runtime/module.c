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

static bool module_is_in(char path[PATH_MAX], const char *directory, int length) {
    snprintf(path, PATH_MAX, "%.*s/%s", length, directory, module_name);
    return access(path, F_OK) == 0;
}

/* Looks for the module beside the binary that holds this code, then in the configured install
 * directory (for programs that link statically), and then along the loader's path. */
static void *open_module(void) {
    char path[PATH_MAX];
    Dl_info self;
    const char *slash = dladdr(module_name, &self) ? strrchr(self.dli_fname, '/') : NULL;
    const bool found =
        (slash && module_is_in(path, self.dli_fname, (int)(slash - self.dli_fname))) ||
        module_is_in(path, TENON_INSTALL_LIBDIR, PATH_MAX);
    return dlopen(found ? path : module_name, RTLD_NOW | RTLD_LOCAL);
}

static void load_module(void) {
    void *library = open_module();
    void *symbol = library ? dlsym(library, "tn_cuda_module") : NULL;
    if (!symbol) {
        text_append(&failure, "%s", dlerror());
        return;
    }
    ModuleEntry *entry;
    memcpy(&entry, &symbol, sizeof entry); /* ISO C cannot cast data to a function pointer */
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
                    "no GPU can be used: the CUDA backend was not built or does not load (%s). To "
                    "get it, build with a CUDA toolkit and -DTENON_CUDA=ON, or with pip's "
                    "-C cmake.define.TENON_CUDA=ON. The device sim:h100 needs no GPU",
                    failure.chars);
    *module = loaded;
    return TN_OK;
}

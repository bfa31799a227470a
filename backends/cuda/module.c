/* The module's entry point, through which the library finds the driver and the registry. */
#include "backends/cuda/driver.h"
#include "backends/cuda/kernels.h"

#include <stdarg.h>
#include <stdio.h>

static void (*report_error)(const char *message);

void set_error(const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report_error(message);
}

TN_API ModuleEntry tn_cuda_module;

const Module *tn_cuda_module(void (*report)(const char *message)) {
    static const Module module = {TENON_VERSION, &cuda_driver, &cuda_backend, &cuda_executor};
    report_error = report;
    return &module;
}

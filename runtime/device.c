#include "runtime/device.h"

#include "runtime/host.h"
#include "runtime/module.h"

#include <string.h>

Text device_text(tn_device device) {
    Text text = {""};
    text_append(&text, "%s", device.type == TN_DEVICE_CUDA ? "cuda" : "cpu");
    if (!same_device(device, tn_cpu())) text_append(&text, ":%d", device.index);
    return text;
}

tn_status tn_device_parse(tn_device *device, const char *name) {
    TRY(REQUIRE(device));
    TRY(REQUIRE(name));
    static const char prefix[] = "cuda:";
    int64_t index = 0;
    const bool numbered = strncmp(name, prefix, strlen(prefix)) == 0 &&
                          parse_int(&index, name + strlen(prefix)) == TN_OK && index >= 0 &&
                          index <= INT32_MAX;
    if (numbered || strcmp(name, "cuda") == 0)
        *device = tn_cuda((int)index);
    else if (strcmp(name, "cpu") == 0)
        *device = tn_cpu();
    else
        return FAIL(TN_ERROR_DEVICE, "unknown device '%s'; expected cpu, cuda or cuda:N", name);
    return TN_OK;
}

static tn_status driver_of_type(const Driver **driver, tn_device_type type) {
    if (type == TN_DEVICE_CPU) {
        *driver = &host_driver;
        return TN_OK;
    }
    if (type != TN_DEVICE_CUDA) return FAIL(TN_ERROR_DEVICE, "%d is not a device type", (int)type);
    const Module *module;
    TRY(cuda_module(&module));
    *driver = module->driver;
    return TN_OK;
}

tn_status tn_device_count(int *count, tn_device_type type) {
    TRY(REQUIRE(count));
    const Driver *driver;
    TRY(driver_of_type(&driver, type));
    return driver->count(count);
}

tn_status device_driver(const Driver **driver, tn_device device) {
    int count;
    TRY(driver_of_type(driver, device.type));
    TRY((*driver)->count(&count));
    if (device.index < 0 || device.index >= count)
        return FAIL(TN_ERROR_DEVICE, "there is no device %s; this machine has %d of that type",
                    device_text(device).chars, count);
    return TN_OK;
}

tn_status tn_device_describe(const tn_device_info **info, tn_device device) {
    TRY(REQUIRE(info));
    const Driver *driver;
    TRY(device_driver(&driver, device));
    return driver->describe(info, device.index);
}

tn_status device_enter(DeviceScope *scope, tn_device device) {
    TRY(device_driver(&scope->driver, device));
    scope->index = scope->previous = device.index;
    return scope->driver->enter ? scope->driver->enter(&scope->previous, device.index) : TN_OK;
}

tn_status device_leave(const DeviceScope *scope, tn_status status) {
    if (scope->driver->leave) scope->driver->leave(scope->previous, scope->index);
    return status;
}

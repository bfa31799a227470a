#include "runtime/device.h"

#include "runtime/host.h"
#include "runtime/machines.h"
#include "runtime/module.h"

#include <string.h>
#include <unistd.h>

Text device_text(tn_device device) {
    static const char *const types[] = {"cpu", "cuda", "sim", "exact"};
    Text text = {""};
    if (device.type == TN_DEVICE_SIM && machine_at(device.index)) {
        text_append(&text, "%s", machine_at(device.index)->info.name);
        return text;
    }
    text_append(&text, "%s", (unsigned)device.type < COUNT_OF(types) ? types[device.type] : "?");
    if (device.index != 0 || device.type == TN_DEVICE_CUDA) text_append(&text, ":%d", device.index);
    return text;
}

/* Looks a device up by name, and lists the names that did not match in `others`. */
static bool find_named(tn_device *device, Text *others, const char *name) {
    tn_device candidate = tn_cpu();
    for (int i = 0; strcmp(name, device_text(candidate).chars) != 0; i++) {
        text_append(others, "%s, ", device_text(candidate).chars);
        if (candidate.type == TN_DEVICE_EXACT) return false;
        candidate = machine_at(i) ? tn_sim((tn_sim_gpu)i) : tn_exact();
    }
    *device = candidate;
    return true;
}

/* A word with no dot or slash that names no file is more likely a misspelt GPU. */
static const char *machine_file_in(const char *name) {
    static const char prefix[] = "sim:";
    if (strncmp(name, prefix, strlen(prefix)) != 0) return NULL;
    const char *path = name + strlen(prefix);
    return strpbrk(path, "./") || access(path, F_OK) == 0 ? path : NULL;
}

tn_status tn_device_parse(tn_device *device, const char *name) {
    TRY(REQUIRE(device));
    TRY(REQUIRE(name));
    static const char prefix[] = "cuda:";
    int64_t index = 0;
    Text others = {""};
    const bool numbered = strncmp(name, prefix, strlen(prefix)) == 0 &&
                          parse_int(&index, name + strlen(prefix)) == TN_OK && index >= 0 &&
                          index <= INT32_MAX;
    if (numbered || strcmp(name, "cuda") == 0) {
        *device = tn_cuda((int)index);
        return TN_OK;
    }
    if (find_named(device, &others, name)) return TN_OK;
    const char *path = machine_file_in(name);
    if (!path)
        return FAIL(TN_ERROR_DEVICE, "unknown device '%s'; expected %ssim:FILE, cuda or cuda:N",
                    name, others.chars);
    TRY(machine_of_file(&device->index, path));
    device->type = TN_DEVICE_SIM;
    return TN_OK;
}

static tn_status driver_of_type(const Driver **driver, tn_device_type type) {
    const Module *module;
    switch (type) {
    case TN_DEVICE_CPU: *driver = &host_driver; return TN_OK;
    case TN_DEVICE_SIM: *driver = &sim_driver; return TN_OK;
    case TN_DEVICE_EXACT: *driver = &exact_driver; return TN_OK;
    case TN_DEVICE_CUDA:
        TRY(cuda_module(&module));
        *driver = module->driver;
        return TN_OK;
    }
    return FAIL(TN_ERROR_DEVICE, "%d is not a device type", (int)type);
}

tn_status tn_device_count(int *count, tn_device_type type) {
    TRY(REQUIRE(count));
    const Driver *driver;
    TRY(driver_of_type(&driver, type));
    return driver->count(count);
}

tn_status device_driver(const Driver **driver, tn_device device) {
    *driver = &host_driver;
    if (same_device(device, tn_cpu())) return TN_OK;
    int count;
    TRY(driver_of_type(driver, device.type));
    if (device.type == TN_DEVICE_SIM && machine_at(device.index)) return TN_OK;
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
    scope->index = device.index;
    return scope->driver->enter ? scope->driver->enter(&scope->previous, device.index) : TN_OK;
}

tn_status device_leave(const DeviceScope *scope, tn_status status) {
    if (scope->driver->leave) scope->driver->leave(scope->previous, scope->index);
    return status;
}

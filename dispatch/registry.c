#include "dispatch/registry.h"

#include "runtime/context.h"
#include "runtime/module.h"
#include "runtime/text.h"

#include <string.h>

tn_status find_backends(const Backend **native, const Backend **executor, tn_device device,
                        const Settings *settings) {
    const Module *module;
    HostIsa isa;
    switch (device.type) {
    case TN_DEVICE_CPU:
    case TN_DEVICE_SIM:
        TRY(host_choose_isa(&isa, (Isa)settings->isa,
                            device.type == TN_DEVICE_CPU && settings->profile == PROFILE_TORCH));
        *native = cpu_backends[isa];
        *executor = cpu_executors[isa];
        return TN_OK;
    case TN_DEVICE_CUDA:
        TRY(cuda_module(&module));
        *native = module->backend;
        *executor = module->executor;
        return TN_OK;
    case TN_DEVICE_EXACT:
        *native = &exact_backend;
        *executor = NULL;
        return TN_OK;
    }
    return FAIL(TN_ERROR_ARGUMENT, "%d is not a device type", (int)device.type);
}

static Kernel *build_for(const KernelEntry *entry, tn_dtype value_dtype) {
    return value_dtype == TN_FLOAT32   ? entry->run.float32
           : value_dtype == TN_FLOAT64 ? entry->run.float64
           : value_dtype == TN_INT64   ? entry->run.int64
           : value_dtype == TN_FLOAT80 ? entry->run.float80
                                       : NULL;
}

static bool can_run(const KernelEntry *entry, const Launch *launch, tn_dtype value_dtype,
                    const void *problem) {
    return build_for(entry, value_dtype) && (!entry->supports || entry->supports(launch, problem));
}

static const KernelEntry *entry_named(const KernelEntry *list, const char *name) {
    for (const KernelEntry *entry = list; entry && entry->info.name; entry++)
        if (strcmp(entry->info.name, name) == 0) return entry;
    return NULL;
}

static const KernelEntry *default_entry(const KernelEntry *list, const Launch *launch,
                                        tn_dtype value_dtype, const void *problem) {
    for (const KernelEntry *entry = list; entry && entry->info.name; entry++)
        if ((!entry->is_default || entry->is_default(launch, problem)) &&
            can_run(entry, launch, value_dtype, problem))
            return entry;
    return NULL;
}

static const KernelEntry *requested_entry(const KernelEntry *list, const Launch *launch) {
    return launch->settings->kernel ? entry_named(list, launch->settings->kernel) : NULL;
}

/* One call takes many steps of different kinds, so a request holds only for those that it suits. */
static bool is_plan_step(Family family) {
    return family == FAMILY_PLANNED_REDUCE || family == FAMILY_MAP || family == FAMILY_MOMENTS;
}

bool has_kernel(const Backend *backend, const Launch *launch, Family family, tn_dtype value_dtype,
                const void *problem) {
    const KernelEntry *list = backend->families[family];
    return (requested_entry(list, launch) && !is_plan_step(family)) ||
           default_entry(list, launch, value_dtype, problem);
}

tn_status launch_on(const Backend *backend, Launch *launch, Family family, tn_dtype value_dtype,
                    const void *problem) {
    const KernelEntry *list = backend->families[family], *entry = requested_entry(list, launch);
    if (entry && can_run(entry, launch, value_dtype, problem))
        launch->ran_requested = true;
    else if (entry && !is_plan_step(family))
        return FAIL(TN_ERROR_UNSUPPORTED, "the kernel %s does not support this call; it is for %s",
                    entry->info.name, entry->info.summary);
    else
        entry = default_entry(list, launch, value_dtype, problem);
    if (!entry)
        return FAIL(TN_ERROR_UNSUPPORTED, "no %s kernel computes this in %s", backend->target,
                    tn_dtype_name(value_dtype));

    if (!launch->kernel) launch->kernel = entry->info.name;
    if (backend->push_range) backend->push_range(entry->info.name);
    const tn_status status = build_for(entry, value_dtype)(launch, problem);
    if (backend->pop_range) backend->pop_range();
    return status;
}

/* Counts `index` down over the backend's entries, leaving out those that `listed` has too. */
static const tn_kernel_info *count_entries(int *index, const Backend *backend,
                                           const Backend *listed) {
    for (int family = 0; backend && family < FAMILY_COUNT; family++)
        for (const KernelEntry *entry = backend->families[family]; entry && entry->info.name;
             entry++) {
            if (listed && entry_named(listed->families[family], entry->info.name)) continue;
            if ((*index)-- == 0) return &entry->info;
        }
    return NULL;
}

tn_status tn_kernel_at(const tn_context *context, const tn_kernel_info **kernel, tn_device device,
                       int index) {
    TRY(REQUIRE(kernel));
    const Backend *native, *executor;
    TRY(find_backends(&native, &executor, device, &context_or_default(context)->settings));
    *kernel = NULL;
    if (index < 0) return TN_OK;
    *kernel = count_entries(&index, native, NULL);
    if (!*kernel) *kernel = count_entries(&index, executor, native);
    return TN_OK;
}

tn_status find_kernel_name(const char **registered, const char *name) {
    /* CUDA comes last, so that only a name that the host lacks loads its module. */
    const tn_device devices[] = {tn_cpu(), tn_exact(), tn_cuda(0)};
    Suggestion suggestion = {.typed = name};
    for (int d = 0; d < COUNT_OF(devices); d++) {
        const tn_kernel_info *kernel;
        for (int i = 0; tn_kernel_at(NULL, &kernel, devices[d], i) == TN_OK && kernel; i++) {
            *registered = kernel->name;
            if (strcmp(kernel->name, name) == 0) return TN_OK;
            suggestion_offer(&suggestion, kernel->name);
        }
    }
    return fail_unknown("kernel", &suggestion);
}

/* Finds a device's backends, and the kernels in them. kernel.h declares how a kernel is launched.
 */
#pragma once

#include "dispatch/kernel.h"

/* The device's own kernels, and those that follow plans. The exact device has none of the latter.
 */
tn_status find_backends(const Backend **native, const Backend **executor, tn_device device,
                        const Settings *settings);

/* Gives the registry's own, static copy of a name that some device of this machine has. */
tn_status find_kernel_name(const char **registered, const char *name);

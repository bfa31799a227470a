#pragma once

#include "files/input.h"
#include "files/output.h"

#include <tenon/files.h>

#define NPY_MAGIC "\x93NUMPY"
#define METADATA_KEY "__metadata__"

tn_status npy_read(tn_bundle *bundle, Storage *file);
tn_status npy_write(Output *output, const tn_context *context, const tn_bundle *bundle);

bool is_safetensors(const Storage *file);
tn_status safetensors_read(tn_bundle *bundle, Storage *file);
tn_status safetensors_write(Output *output, const tn_context *context, const tn_bundle *bundle);

#pragma once

#include "files/input.h"
#include "files/output.h"

#include <tenon/files.h>

#define NPY_MAGIC "\x93NUMPY"
#define METADATA_KEY "__metadata__"

tn_status npy_read(tn_bundle *bundle, Storage *file);
tn_status npy_write(OutputFile *output, const tn_context *context, const tn_bundle *bundle);

bool is_safetensors(const Storage *file);
tn_status safetensors_read(tn_bundle *bundle, Storage *file);
tn_status safetensors_write(OutputFile *output, const tn_context *context, const tn_bundle *bundle);

/* A shard index names files in the same directory as the bundle's path. */
bool is_shard_index(const Storage *file);
tn_status shard_index_read(tn_bundle *bundle, const Storage *file);

/* Opens a file of any of these formats. A shard cannot be an index itself. */
tn_status load_file(tn_bundle **bundle, const char *path, bool is_shard);

#include "files/bundle.h"

#include "files/formats.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

tn_status tn_bundle_create(tn_bundle **bundle) {
    TRY(REQUIRE(bundle));
    tn_bundle *created = malloc(sizeof *created);
    if (!created) return OUT_OF_MEMORY();
    *created = (tn_bundle){.references = 1, .positions = json_object(), .metadata = json_object()};
    if (!created->positions || !created->metadata) {
        tn_bundle_release(created);
        return OUT_OF_MEMORY();
    }
    *bundle = created;
    return TN_OK;
}

tn_bundle *tn_bundle_retain(tn_bundle *bundle) {
    if (bundle) ref_acquire(&bundle->references);
    return bundle;
}

void tn_bundle_release(tn_bundle *bundle) {
    if (!bundle || !ref_drop(&bundle->references)) return;
    for (int i = 0; i < bundle->count; i++) {
        free(bundle->entries[i].name);
        tn_tensor_release(bundle->entries[i].tensor);
    }
    free(bundle->entries);
    json_decref(bundle->positions);
    json_decref(bundle->metadata);
    free(bundle);
}

int tn_bundle_count(const tn_bundle *bundle) {
    return bundle ? bundle->count : 0;
}

const char *tn_bundle_name(const tn_bundle *bundle, int index) {
    return index >= 0 && index < tn_bundle_count(bundle) ? bundle->entries[index].name : NULL;
}

static Entry *find_entry(const tn_bundle *bundle, const char *name) {
    const json_t *position = bundle ? json_object_get(bundle->positions, name) : NULL;
    return position ? &bundle->entries[json_integer_value(position)] : NULL;
}

tn_tensor *tn_bundle_tensor(const tn_bundle *bundle, const char *name) {
    const Entry *entry = find_entry(bundle, name);
    return entry ? entry->tensor : NULL;
}

const char *tn_bundle_metadata(const tn_bundle *bundle, const char *key) {
    return bundle ? json_string_value(json_object_get(bundle->metadata, key)) : NULL;
}

/* Jansson gives one answer to both faults. */
static tn_status not_stored(const char *what, const char *name) {
    return errno == ENOMEM ? OUT_OF_MEMORY()
                           : FAIL(TN_ERROR_ARGUMENT, "the %s '%s' is not UTF-8", what, name);
}

static tn_status append_entry(Entry **entry, tn_bundle *bundle, const char *name) {
    if (!bundle->entries || bundle->count == bundle->capacity) {
        const int capacity = 2 * bundle->capacity + 8;
        Entry *grown = realloc(bundle->entries, (size_t)capacity * sizeof *grown);
        if (!grown) return OUT_OF_MEMORY();
        bundle->entries = grown;
        bundle->capacity = capacity;
    }
    char *copy = strdup(name);
    if (!copy) return OUT_OF_MEMORY();
    errno = 0;
    if (json_object_set_new(bundle->positions, name, json_integer(bundle->count)) != 0) {
        const tn_status status = not_stored("name", name);
        free(copy);
        return status;
    }
    *entry = &bundle->entries[bundle->count++];
    **entry = (Entry){.name = copy};
    return TN_OK;
}

tn_status tn_bundle_set_tensor(tn_bundle *bundle, const char *name, const tn_tensor *tensor) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(name));
    TRY(REQUIRE(tensor));
    if (strcmp(name, METADATA_KEY) == 0)
        return FAIL(TN_ERROR_ARGUMENT, "the name '%s' is reserved", name);
    Entry *entry = find_entry(bundle, name);
    if (!entry) TRY(append_entry(&entry, bundle, name));
    tn_tensor *previous = entry->tensor;
    entry->tensor = tn_tensor_retain(tensor);
    tn_tensor_release(previous);
    return TN_OK;
}

tn_status tn_bundle_set_metadata(tn_bundle *bundle, const char *key, const char *value) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(key));
    TRY(REQUIRE(value));
    errno = 0;
    if (json_object_set_new(bundle->metadata, key, json_string(value)) == 0) return TN_OK;
    return not_stored("metadata", key);
}

/* What users take for tensor files. */
static const struct {
    const char *magic, *advice;
} other_formats[] = {
    {"PK\x03\x04",
     "this is a zip archive, such as a .pt or .npz file; open it in Python with torch.load or "
     "numpy.load, and write it with safetensors' save_file or numpy.save"},
    {"\x80\x02\x8a\x0a", "this is a .pt file of the old kind; open it in Python with torch.load, "
                         "and write it with safetensors' save_file"},
    {"\x1f\x8b\x08", "this is compressed with gzip; unpack it first"},
    {"version https://git-lfs", "this is a Git LFS pointer; fetch the file with git lfs pull"},
};

static tn_status read_by_content(tn_bundle *bundle, Storage *file) {
    if (file_starts_with(file, NPY_MAGIC)) return npy_read(bundle, file);
    if (is_safetensors(file)) return safetensors_read(bundle, file);
    for (int i = 0; i < COUNT_OF(other_formats); i++)
        if (file_starts_with(file, other_formats[i].magic))
            return FAIL(TN_ERROR_FORMAT, "%s", other_formats[i].advice);
    return FAIL(TN_ERROR_FORMAT, "this is neither a safetensors nor a .npy file");
}

tn_status tn_bundle_load(tn_bundle **bundle, const char *path) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(path));
    Storage *file;
    TRY(blame(file_map(&file, path), path));
    tn_bundle *loaded = NULL;
    tn_status status = tn_bundle_create(&loaded);
    if (status == TN_OK) status = read_by_content(loaded, file);
    storage_release(file);
    if (status == TN_OK)
        *bundle = loaded;
    else
        tn_bundle_release(loaded);
    return blame(status, path);
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

tn_status tn_bundle_save(const tn_context *context, const tn_bundle *bundle, const char *path) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(path));
    if (has_extension(path, ".npz") || has_extension(path, ".pt") || has_extension(path, ".pth"))
        return FAIL(TN_ERROR_ARGUMENT, "%s: only .safetensors and .npy files can be written", path);
    const bool as_npy = has_extension(path, ".npy");
    Output output;
    TRY(blame(output_open(&output, path), path));
    return blame(
        output_close(&output, (as_npy ? npy_write : safetensors_write)(&output, context, bundle)),
        path);
}

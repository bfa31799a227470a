#include "files/bundle.h"

#include "files/formats.h"
#include "runtime/text.h"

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
        free(bundle->entries[i].lacked_dtype);
        tn_tensor_release(bundle->entries[i].tensor);
    }
    free(bundle->entries);
    free(bundle->path);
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

Entry *bundle_find(const tn_bundle *bundle, const char *name) {
    const json_t *position = bundle ? json_object_get(bundle->positions, name) : NULL;
    return position ? &bundle->entries[json_integer_value(position)] : NULL;
}

tn_tensor *tn_bundle_tensor(const tn_bundle *bundle, const char *name) {
    const Entry *entry = bundle_find(bundle, name);
    return entry ? entry->tensor : NULL;
}

static Text nearest_name(const tn_bundle *bundle, const char *name) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < bundle->count; i++)
        suggestion_offer(&suggestion, bundle->entries[i].name);
    Text hint = {""};
    if (suggestion_is_near(&suggestion))
        text_append(&hint, "; the nearest is '%.200s'", suggestion.best);
    return hint;
}

tn_status tn_bundle_require(const tn_bundle *bundle, const char *name) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(name));
    const char *path = bundle->path ? bundle->path : "the bundle";
    const Entry *entry = bundle_find(bundle, name);
    if (!entry)
        return FAIL(TN_ERROR_ARGUMENT, "%.400s has no tensor named '%.400s'%s", path, name,
                    nearest_name(bundle, name).chars);
    return entry->tensor
               ? TN_OK
               : FAIL(TN_ERROR_DTYPE, "%.400s: tensor '%.400s' is %.40s, a dtype that Tenon lacks",
                      path, name, entry->lacked_dtype);
}

tn_status tn_bundle_get(tn_tensor **tensor, const tn_bundle *bundle, const char *name) {
    TRY(REQUIRE(tensor));
    TRY(tn_bundle_require(bundle, name));
    *tensor = tn_tensor_retain(tn_bundle_tensor(bundle, name));
    return TN_OK;
}

tn_status bundle_require_all(const tn_bundle *bundle) {
    for (int i = 0; i < bundle->count; i++)
        TRY(tn_bundle_require(bundle, bundle->entries[i].name));
    return TN_OK;
}

const char *tn_bundle_metadata(const tn_bundle *bundle, const char *key) {
    return bundle ? json_string_value(json_object_get(bundle->metadata, key)) : NULL;
}

/* Jansson returns the same failure for invalid UTF-8 and for lack of memory, so errno decides. */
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

tn_status bundle_put(tn_bundle *bundle, const Entry *entry) {
    char *lacked_dtype = entry->tensor ? NULL : strdup(entry->lacked_dtype);
    if (!entry->tensor && !lacked_dtype) return OUT_OF_MEMORY();
    Entry *own = bundle_find(bundle, entry->name);
    const tn_status status = own ? TN_OK : append_entry(&own, bundle, entry->name);
    if (status != TN_OK) {
        free(lacked_dtype);
        return status;
    }
    const Entry previous = *own;
    *own = (Entry){previous.name, tn_tensor_retain(entry->tensor), lacked_dtype};
    tn_tensor_release(previous.tensor);
    free(previous.lacked_dtype);
    return TN_OK;
}

tn_status tn_bundle_set_tensor(tn_bundle *bundle, const char *name, const tn_tensor *tensor) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(name));
    TRY(REQUIRE(tensor));
    if (strcmp(name, METADATA_KEY) == 0)
        return FAIL(TN_ERROR_ARGUMENT, "the name '%s' is reserved", name);
    return bundle_put(bundle, &(Entry){(char *)name, .tensor = (tn_tensor *)tensor});
}

tn_status tn_bundle_set_metadata(tn_bundle *bundle, const char *key, const char *value) {
    TRY(REQUIRE(bundle));
    TRY(REQUIRE(key));
    TRY(REQUIRE(value));
    errno = 0;
    if (json_object_set_new(bundle->metadata, key, json_string(value)) == 0) return TN_OK;
    return not_stored("metadata", key);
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
    TRY(bundle_require_all(bundle));
    const bool as_npy = has_extension(path, ".npy");
    OutputFile output;
    TRY(blame(output_open(&output, path), path));
    return blame(
        output_close(&output, (as_npy ? npy_write : safetensors_write)(&output, context, bundle)),
        path);
}

/* Sharded checkpoints, as Hugging Face writes them: a JSON index whose `weight_map` gives, for each
 * tensor, the name of the file beside it that holds the tensor. */
#include "files/bundle.h"
#include "files/formats.h"
#include "files/json.h"

#include <stdio.h>
#include <string.h>

enum { MAX_INDEX_BYTES = 16 << 20 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

static int64_t text_start(const Storage *file) {
    int64_t at = file_starts_with(file, byte_order_mark) ? (int64_t)strlen(byte_order_mark) : 0;
    while (at < file->bytes && file->data[at] && strchr(" \t\r\n", file->data[at]))
        at++;
    return at;
}

bool is_shard_index(const Storage *file) {
    const int64_t start = text_start(file);
    return start < file->bytes && file->data[start] == '{';
}

/* Like transformers, this also loads the tensors of a shard that the index does not list. */
static tn_status take_entries(tn_bundle *bundle, const tn_bundle *shard, const char *shard_name,
                              const json_t *weight_map) {
    for (int i = 0; i < shard->count; i++) {
        const Entry *entry = &shard->entries[i];
        const char *listed = json_string_value(json_object_get(weight_map, entry->name));
        if (!listed || strcmp(listed, shard_name) == 0) TRY(bundle_put(bundle, entry));
    }
    return json_object_update(bundle->metadata, shard->metadata) == 0 ? TN_OK : OUT_OF_MEMORY();
}

static tn_status read_shard(tn_bundle *bundle, const char *name, const json_t *weight_map) {
    if (strchr(name, '/'))
        return FAIL(TN_ERROR_FORMAT, "the shard '%.200s' does not lie beside the index", name);
    char path[PATH_MAX];
    const int directory = directory_length(bundle->path);
    if (snprintf(path, sizeof path, "%.*s%s", directory, bundle->path, name) >= PATH_MAX)
        return FAIL(TN_ERROR_FORMAT, "the name of the shard '%.200s' is too long", name);
    tn_bundle *shard;
    TRY(load_file(&shard, path, true));
    const tn_status status = take_entries(bundle, shard, name, weight_map);
    tn_bundle_release(shard);
    return status;
}

/* Opening a shard loads all its tensors, so each shard is opened only for its first entry. */
static tn_status read_shards(tn_bundle *bundle, json_t *weight_map) {
    if (!json_is_object(weight_map))
        return FAIL(TN_ERROR_FORMAT,
                    "this is JSON, but no index of a sharded checkpoint: it has no 'weight_map'");
    const char *name;
    json_t *value;
    json_object_foreach (weight_map, name, value)
        if (!json_is_string(value))
            return FAIL(TN_ERROR_FORMAT, "the shard of '%.200s' is not a string", name);
    json_object_foreach (weight_map, name, value) {
        const char *shard = json_string_value(value);
        if (!bundle_find(bundle, name)) TRY(read_shard(bundle, shard, weight_map));
        if (!bundle_find(bundle, name))
            return FAIL(TN_ERROR_FORMAT, "the shard %.200s has no tensor named '%.200s'", shard,
                        name);
    }
    return TN_OK;
}

tn_status shard_index_read(tn_bundle *bundle, const Storage *file) {
    if (file->bytes > MAX_INDEX_BYTES)
        return FAIL(TN_ERROR_FORMAT, "the index is too large; the limit is %d bytes",
                    MAX_INDEX_BYTES);
    const int64_t start = text_start(file);
    json_t *index;
    TRY(json_parse_object(&index, file->data + start, (size_t)(file->bytes - start), "the index"));
    const tn_status status = read_shards(bundle, json_object_get(index, "weight_map"));
    json_decref(index);
    return status;
}

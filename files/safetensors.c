/* The safetensors format: the header's length in 8 bytes, a JSON header, and the tensors' bytes. */
#include "files/bundle.h"
#include "files/formats.h"
#include "files/json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, WIDEST_ELEMENT = 8, MAX_HEADER_BYTES = 16 << 20 };

typedef struct ByteRange {
    int64_t begin, end;
} ByteRange;

typedef struct HeaderReader {
    Storage *file;
    int64_t data_start;
    int64_t unclaimed; /* tensors that shared bytes could make a small file cost much memory */
    ByteRange *extents;
    size_t extent_count;
} HeaderReader;

static tn_status read_tensor(tn_bundle *bundle, HeaderReader *reader, const char *name,
                             const json_t *entry) {
    const char *tag = json_string_value(json_object_get(entry, "dtype"));
    if (!tag) return FAIL(TN_ERROR_FORMAT, "'dtype' is missing or not a string");
    StoredArray array = {.dtype = dtype_from_safetensors(tag)};
    int64_t values[MAX_DIMS];
    tn_ints list;
    TRY(json_read_ints(&list, values, json_object_get(entry, "shape"), "shape"));
    TRY(shape_from_ints(&array.shape, list));
    TRY(json_read_ints(&list, values, json_object_get(entry, "data_offsets"), "data_offsets"));
    if (list.count != 2 || values[0] < 0 || values[1] < values[0])
        return FAIL(TN_ERROR_FORMAT, "data_offsets %s are not a range", ints_text(list).chars);
    const int64_t span = values[1] - values[0],
                  bytes = array.dtype ? shape_numel(&array.shape) * dtype_size(array.dtype) : span;
    if (span != bytes)
        return FAIL(TN_ERROR_FORMAT,
                    "data_offsets %s do not span the %" PRId64 " bytes of shape %s",
                    ints_text(list).chars, bytes, ints_text(shape_ints(&array.shape)).chars);
    if (values[1] > reader->file->bytes - reader->data_start)
        return FAIL(TN_ERROR_FORMAT,
                    "the file is cut short: data_offsets %s lie outside its %" PRId64
                    " bytes of data",
                    ints_text(list).chars, reader->file->bytes - reader->data_start);
    if (bytes > reader->unclaimed)
        return FAIL(TN_ERROR_FORMAT, "its data overlaps another tensor's");
    reader->unclaimed -= bytes;
    if (bytes > 0) reader->extents[reader->extent_count++] = (ByteRange){values[0], values[1]};
    array.position = reader->data_start + values[0];
    if (!array.dtype) return bundle_put(bundle, &(Entry){(char *)name, NULL, (char *)tag});

    tn_tensor *tensor;
    TRY(file_tensor(&tensor, reader->file, &array));
    const tn_status status = tn_bundle_set_tensor(bundle, name, tensor);
    tn_tensor_release(tensor);
    return status;
}

static tn_status read_metadata(tn_bundle *bundle, json_t *metadata) {
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return FAIL(TN_ERROR_FORMAT, "it is not a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value)) return FAIL(TN_ERROR_FORMAT, "'%.100s' is not a string", key);
        if (json_object_set(bundle->metadata, key, value) != 0) return OUT_OF_MEMORY();
    }
    return TN_OK;
}

static int compare_extents(const void *first, const void *second) {
    const ByteRange *a = first, *b = second;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* The tensors must cover the data exactly once. */
static tn_status check_extents(const HeaderReader *reader) {
    if (reader->unclaimed > 0)
        return FAIL(TN_ERROR_FORMAT, "%" PRId64 " bytes of data belong to no tensor",
                    reader->unclaimed);
    qsort(reader->extents, reader->extent_count, sizeof(ByteRange), compare_extents);
    for (size_t i = 1; i < reader->extent_count; i++)
        if (reader->extents[i].begin < reader->extents[i - 1].end)
            return FAIL(TN_ERROR_FORMAT, "two tensors' data overlaps at offset %" PRId64,
                        reader->extents[i].begin);
    return TN_OK;
}

static tn_status read_entries(tn_bundle *bundle, HeaderReader *reader, json_t *header) {
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        TRY(blame(strcmp(name, METADATA_KEY) == 0 ? read_metadata(bundle, entry)
                                                  : read_tensor(bundle, reader, name, entry),
                  name));
    }
    return check_extents(reader);
}

/* The format has no magic number, but a header's length is under 2^32 and it starts with a brace.
 */
bool is_safetensors(const Storage *file) {
    return file->bytes > LENGTH_BYTES && file_number(file, 0, LENGTH_BYTES) <= UINT32_MAX &&
           file->data[LENGTH_BYTES] == '{';
}

tn_status safetensors_read(tn_bundle *bundle, Storage *file) {
    const uint64_t length = file_number(file, 0, LENGTH_BYTES);
    if (length > (uint64_t)(file->bytes - LENGTH_BYTES))
        return FAIL(TN_ERROR_FORMAT,
                    "the file is cut short: its header should have %" PRIu64 " bytes", length);
    if (length > MAX_HEADER_BYTES)
        return FAIL(TN_ERROR_FORMAT, "the header has %" PRIu64 " bytes; the limit is %d", length,
                    MAX_HEADER_BYTES);
    json_t *header;
    TRY(json_parse_object(&header, file->data + LENGTH_BYTES, length, "the header"));
    HeaderReader reader = {file, .data_start = LENGTH_BYTES + (int64_t)length};
    reader.unclaimed = file->bytes - reader.data_start;
    reader.extents = malloc((json_object_size(header) + 1) * sizeof(ByteRange));
    const tn_status status =
        reader.extents ? read_entries(bundle, &reader, header) : OUT_OF_MEMORY();
    free(reader.extents);
    json_decref(header);
    return status;
}

static int64_t element_size(const Entry *entry) {
    return dtype_size(entry->tensor->view.dtype);
}

/* The widest elements are stored first, which aligns them all without gaps. */
static int64_t bytes_wider_than(const tn_bundle *bundle, int64_t size) {
    int64_t bytes = 0;
    for (int i = 0; i < bundle->count; i++)
        if (element_size(&bundle->entries[i]) > size)
            bytes += element_size(&bundle->entries[i]) * tn_tensor_numel(bundle->entries[i].tensor);
    return bytes;
}

static json_t *describe_tensor(const View *view, int64_t *position) {
    json_t *shape = json_array();
    for (int d = 0; d < view->shape.rank; d++) {
        if (json_array_append_new(shape, json_integer(view->shape.sizes[d])) == 0) continue;
        json_decref(shape);
        return NULL;
    }
    const json_int_t begin = *position;
    *position += view_numel(view) * dtype_size(view->dtype);
    return json_pack("{s:s, s:o, s:[I, I]}", "dtype", dtype_traits(view->dtype)->safetensors,
                     "shape", shape, "data_offsets", begin, (json_int_t)*position);
}

/* Returns NULL if memory runs out. */
static char *header_text(const tn_bundle *bundle) {
    int64_t positions[WIDEST_ELEMENT + 1];
    for (int size = 1; size <= WIDEST_ELEMENT; size *= 2)
        positions[size] = bytes_wider_than(bundle, size);
    json_t *header = json_object();
    bool whole = json_object_size(bundle->metadata) == 0 ||
                 json_object_set(header, METADATA_KEY, bundle->metadata) == 0;
    for (int i = 0; whole && i < bundle->count; i++) {
        const Entry *entry = &bundle->entries[i];
        whole = json_object_set_new(
                    header, entry->name,
                    describe_tensor(&entry->tensor->view, &positions[element_size(entry)])) == 0;
    }
    /* This avoids json_dumps, which can lose part of a key when memory runs out. */
    const size_t length = whole ? json_write(NULL, 0, header) : 0;
    char *text = length ? calloc(length + 1, 1) : NULL;
    if (text && json_write(text, length, header) != length) {
        free(text);
        text = NULL;
    }
    json_decref(header);
    return text;
}

static tn_status write_header(OutputFile *output, const char *text) {
    const size_t length = strlen(text);
    const uint64_t padded = (uint64_t)round_up((int64_t)length, WIDEST_ELEMENT);
    if (padded > MAX_HEADER_BYTES)
        return FAIL(TN_ERROR_ARGUMENT, "the header would have %zu bytes; the limit is %d", length,
                    MAX_HEADER_BYTES);
    TRY(json_check_limits(text, length, "the header"));
    TRY(output_write(output, &padded, LENGTH_BYTES));
    TRY(output_write(output, text, length));
    return output_write(output, "        ", padded - length);
}

tn_status safetensors_write(OutputFile *output, const tn_context *context,
                            const tn_bundle *bundle) {
    char *text = header_text(bundle);
    if (!text) return OUT_OF_MEMORY();
    const tn_status status = write_header(output, text);
    free(text);
    TRY(status);
    for (int size = WIDEST_ELEMENT; size > 0; size /= 2)
        for (int i = 0; i < bundle->count; i++)
            if (element_size(&bundle->entries[i]) == size)
                TRY(output_write_tensor(output, context, bundle->entries[i].tensor));
    return TN_OK;
}

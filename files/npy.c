/* NumPy's format: a magic string, a version, the header's length, a Python dict, and the array. */
#include "files/formats.h"

#include <inttypes.h>
#include <string.h>

enum { VERSION_POSITION = 6, LENGTH_POSITION = 8, MAX_HEADER_BYTES = 10000, HEADER_ALIGNMENT = 64 };

/* The text of a key's value in the header, without its quotes or parentheses. */
static tn_status find_value(Text *value, const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (at) at += strlen(key);
    if (!at || strspn(at, "'\"") != 1) return FAIL(TN_ERROR_FORMAT, "the header has no '%s'", key);
    at += 1 + strspn(at + 1, ": ");
    const char *closers = *at == '(' ? ")" : *at == '\'' ? "'" : *at == '"' ? "\"" : NULL;
    if (closers) at++;
    const size_t length = strcspn(at, closers ? closers : ", }");
    if (!at[length] || length >= sizeof value->chars)
        return FAIL(TN_ERROR_FORMAT, "the header's '%s' is damaged", key);
    *value = (Text){""};
    memcpy(value->chars, at, length);
    return TN_OK;
}

static tn_status parse_type(StoredArray *array, const char *description) {
    array->big_endian = description[0] == '>';
    const char *code = description + (strspn(description, "<>|=") > 0);
    array->dtype = dtype_from_numpy(code);
    if (array->dtype != TN_NO_DTYPE) return TN_OK;
    if (description[0] == '[')
        return FAIL(TN_ERROR_DTYPE, "this is an array of records; save each field by itself");
    return FAIL(TN_ERROR_DTYPE, "NumPy's type '%.40s' is not supported; convert it with astype",
                description);
}

static tn_status parse_header(StoredArray *array, const char *header) {
    Text value;
    TRY(find_value(&value, header, "descr"));
    TRY(parse_type(array, value.chars));
    TRY(find_value(&value, header, "fortran_order"));
    TRY(blame(parse_bool(&array->column_major, value.chars), "fortran_order"));
    TRY(find_value(&value, header, "shape"));
    for (char *suffix; (suffix = strchr(value.chars, 'L'));)
        *suffix = ' '; /* Python 2 wrote 3L */
    TRY(blame(parse_ints(array->shape.sizes, &array->shape.rank, MAX_DIMS, NULL, value.chars),
              "shape"));
    return shape_check(&array->shape);
}

tn_status npy_read(tn_bundle *bundle, Storage *file) {
    if (file->bytes < LENGTH_POSITION + 4) return FAIL(TN_ERROR_FORMAT, "the file is cut short");
    const uint64_t version = file_number(file, VERSION_POSITION, 1);
    if (version < 1 || version > 3)
        return FAIL(TN_ERROR_FORMAT, ".npy version %" PRIu64 " is not supported", version);
    const int length_bytes = version == 1 ? 2 : 4;
    const int64_t length = (int64_t)file_number(file, LENGTH_POSITION, length_bytes);
    StoredArray array = {.position = LENGTH_POSITION + length_bytes + length};
    if (array.position > file->bytes)
        return FAIL(TN_ERROR_FORMAT,
                    "the file is cut short: its header should have %" PRId64 " bytes", length);
    if (length > MAX_HEADER_BYTES)
        return FAIL(TN_ERROR_FORMAT, "the header has %" PRId64 " bytes; the limit is %d", length,
                    MAX_HEADER_BYTES);

    char header[MAX_HEADER_BYTES + 1] = "";
    memcpy(header, file->data + array.position - length, (size_t)length);
    TRY(parse_header(&array, header));
    tn_tensor *tensor;
    TRY(file_tensor(&tensor, file, &array));
    /* Repeated numpy.save calls on one open file append arrays. Reading only the first would
     * silently lose the rest. */
    const int64_t excess =
        file->bytes - array.position - tn_tensor_numel(tensor) * dtype_size(array.dtype);
    const tn_status status = tn_bundle_set_tensor(bundle, "0", tensor);
    tn_tensor_release(tensor);
    if (excess > 0) return FAIL(TN_ERROR_FORMAT, "%" PRId64 " more bytes follow the array", excess);
    return status;
}

tn_status npy_write(OutputFile *output, const tn_context *context, const tn_bundle *bundle) {
    if (tn_bundle_count(bundle) != 1)
        return FAIL(TN_ERROR_ARGUMENT, "a .npy file holds one tensor, not %d; use .safetensors",
                    tn_bundle_count(bundle));
    const tn_tensor *tensor = tn_bundle_tensor(bundle, tn_bundle_name(bundle, 0));
    const View *view = &tensor->view;
    const char *code = dtype_traits(view->dtype)->numpy;
    if (!code)
        return FAIL(TN_ERROR_DTYPE, "a .npy file cannot hold %s; use .safetensors",
                    tn_dtype_name(view->dtype));

    Text header = {""};
    text_append(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_size(view->dtype) == 1 ? '|' : '<', code);
    for (int d = 0; d < view->shape.rank; d++)
        text_append(&header, "%" PRId64 ", ", view->shape.sizes[d]);
    text_append(&header, "), }");
    const int64_t used = LENGTH_POSITION + 2 + (int64_t)strlen(header.chars) + 1;
    text_append(&header, "%*s\n", (int)(round_up(used, HEADER_ALIGNMENT) - used), "");

    const uint16_t length = (uint16_t)strlen(header.chars);
    TRY(output_write(output, NPY_MAGIC "\x01", LENGTH_POSITION)); /* the NUL is the minor version */
    TRY(output_write(output, &length, sizeof length));
    TRY(output_write(output, header.chars, length));
    return output_write_tensor(output, context, tensor);
}

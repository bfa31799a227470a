/* The input describes a case, which is written, loaded and run:
 *
 *     DEVICE|OP|ARGS|FLAGS|LAYOUT|NAME DTYPE SIZE...|NAME DTYPE SIZE...
 *
 * Mutating this reaches the ops far more often than mutating a file, whose offsets must agree. */
#include "tests/fuzz/support.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DATA_BYTES = 1 << 12 };

static const char *take_field(char **rest) {
    return *rest ? strsep(rest, "|") : "{}";
}

/* Returns where the tensor's data ends. */
static int64_t describe_tensor(json_t *header, char *words, int64_t begin) {
    const char *name = strsep(&words, " "), *tag = words ? strsep(&words, " ") : "F32";
    tn_dtype dtype = TN_BOOL;
    check_message(tn_dtype_parse(&dtype, tag));
    json_t *shape = json_array();
    double bytes = tn_dtype_describe(dtype)->size;
    while (words) {
        const json_int_t size = strtoll(strsep(&words, " "), NULL, 10);
        json_array_append_new(shape, json_integer(size));
        bytes *= (double)size;
    }
    const json_int_t end = bytes >= 0 && bytes <= MOST_DATA_BYTES ? begin + (int64_t)bytes : begin;
    json_object_set_new(header, name,
                        json_pack("{s:s, s:o, s:[I, I]}", "dtype", tag, "shape", shape,
                                  "data_offsets", (json_int_t)begin, end));
    return end;
}

/* Every eighth byte of data is small and the others zero, so that indices are often in range. */
static const char *write_case(char *fields) {
    static const char *const keys[] = {"op", "args", "flags", "layout"};
    json_t *metadata = json_pack("{s:s}", "tenon_case", "1");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        json_object_set_new(metadata, keys[i], json_string(take_field(&fields)));
    json_t *header = json_pack("{s:o}", "__metadata__", metadata);
    int64_t data_bytes = 0;
    while (fields)
        data_bytes = describe_tensor(header, strsep(&fields, "|"), data_bytes);

    const uint64_t length = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const size_t start = sizeof length + length, size = start + (size_t)data_bytes;
    char *file = calloc(size, 1);
    expect(file, "memory for the case");
    memcpy(file, &length, sizeof length);
    json_dumpb(header, file + sizeof length, length, JSON_COMPACT);
    for (size_t i = start; i < size; i += 8)
        file[i] = (char)(i / 8 % 3);
    const char *path = file_holding(file, size);
    free(file);
    json_decref(header);
    return path;
}

static tn_status run_case(tn_context *context, const char *path, tn_device device) {
    tn_call *call;
    tn_status status = tn_case_load(context, &call, path, device);
    if (status != TN_OK) return status;
    tn_tensor *results[TN_MAX_RESULTS] = {NULL};
    status = tn_call_run(context, results, call);
    for (int i = 0; i < TN_MAX_RESULTS; i++) {
        expect(status == TN_OK || !results[i], "no result from a failed call");
        tn_tensor_release(results[i]);
    }
    tn_call_release(call);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *fields = as_text(data, size);
    const char *name = take_field(&fields);
    const bool imitates_cpu = strcmp(name, "torch") == 0;
    tn_device device = tn_cpu();
    if (!imitates_cpu) check_message(tn_device_parse(&device, name));
    if (device.type == TN_DEVICE_CUDA) return 0;

    tn_context *context;
    expect(tn_context_create(&context) == TN_OK &&
               tn_context_set(context, "element_allowance", "0") == TN_OK &&
               tn_context_set(context, "threads", "1") == TN_OK &&
               tn_context_set(context, "profile", imitates_cpu ? "torch" : "native") == TN_OK,
           "a context");
    check_message(run_case(context, write_case(fields), device));
    tn_context_release(context);
    return 0;
}

/* Case files: an op's call, stored as safetensors. docs/files.md gives the format. */
#include "files/bundle.h"
#include "files/json.h"
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SECTION_BYTES = 1 << 20 };

typedef struct Case {
    tn_bundle *bundle;
    json_t *args, *flags, *layouts;
    tn_context *context; /* a copy, so that a failure leaves the caller's alone */
    tn_call *call;
} Case;

/* Python writes Infinity and NaN unquoted, which JSON forbids. This quotes them, and they are
 * parsed as numbers later. `quoted` needs twice the length of `text`. */
static void quote_non_finite(char *quoted, const char *text) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    bool in_string = false;
    while (*text) {
        const char *word = NULL;
        for (int i = 0; !in_string && !word && i < COUNT_OF(words); i++)
            if (strncmp(text, words[i], strlen(words[i])) == 0) word = words[i];
        if (word) {
            quoted = stpcpy(stpcpy(stpcpy(quoted, "\""), word), "\"");
            text += strlen(word);
            continue;
        }
        if (*text == '"') in_string = !in_string;
        if (*text == '\\' && text[1]) *quoted++ = *text++;
        *quoted++ = *text++;
    }
    *quoted = '\0';
}

static tn_status read_section(json_t **section, const tn_bundle *bundle, const char *key) {
    const char *text = tn_bundle_metadata(bundle, key);
    if (!text) text = "{}";
    if (strlen(text) > MAX_SECTION_BYTES)
        return FAIL(TN_ERROR_FORMAT, "%s has %zu bytes; the limit is %d", key, strlen(text),
                    MAX_SECTION_BYTES);
    char *quoted = malloc(2 * strlen(text) + 1);
    if (!quoted) return OUT_OF_MEMORY();
    quote_non_finite(quoted, text);
    const tn_status status = json_parse_object(section, quoted, strlen(quoted), key);
    free(quoted);
    return status;
}

static tn_status value_text(Text *text, const json_t *value) {
    *text = (Text){""};
    size_t length = json_string_length(value);
    if (json_is_string(value))
        text_append(text, "%s", json_string_value(value));
    else
        length = json_write(text->chars, sizeof text->chars - 1, value);
    if (length == 0 && !json_is_string(value)) return OUT_OF_MEMORY();
    return length < sizeof text->chars ? TN_OK : FAIL(TN_ERROR_FORMAT, "the value is too long");
}

static tn_status apply_flags(const Case *file) {
    const tn_setting_info *setting;
    const char *name;
    json_t *value;
    json_object_foreach (file->flags, name, value) {
        Suggestion suggestion = {.typed = name};
        for (int i = 0; (setting = tn_setting_at(i)); i++)
            if (setting->describes_pytorch) suggestion_offer(&suggestion, setting->name);
        if (!suggestion.best || strcmp(suggestion.best, name) != 0)
            return fail_unknown("flag", &suggestion);
        Text text;
        TRY(blame(value_text(&text, value), name));
        TRY(tn_context_set(file->context, name, text.chars));
    }
    return TN_OK;
}

static tn_status apply_args(const Case *file) {
    const char *name;
    json_t *value;
    json_object_foreach (file->args, name, value) {
        if (tn_bundle_tensor(file->bundle, name))
            return FAIL(TN_ERROR_FORMAT, "'%s' is both a tensor and one of the args", name);
        Text text;
        TRY(blame(value_text(&text, value), name));
        TRY(tn_call_set(file->call, name, text.chars));
    }
    return TN_OK;
}

static tn_status read_strides(View *view, const json_t *layout) {
    tn_ints strides;
    TRY(json_read_ints(&strides, view->strides, json_object_get(layout, "strides"), "strides"));
    if (strides.count != view->shape.rank)
        return FAIL(TN_ERROR_FORMAT, "strides %s do not match %s", ints_text(strides).chars,
                    view_text(view).chars);
    const json_t *offset = json_object_get(layout, "offset");
    if (offset && !json_is_integer(offset))
        return FAIL(TN_ERROR_FORMAT, "'offset' is not an integer");
    view->offset = json_integer_value(offset);
    return TN_OK;
}

/* The view that the case asks for, and the size of the storage that it needs. */
static tn_status read_layout(View *view, int64_t *bytes, const Case *file, const Entry *entry) {
    const json_t *layout = json_object_get(file->layouts, entry->name);
    *view = (View){.dtype = entry->tensor->view.dtype, .shape = entry->tensor->view.shape};
    dense_strides(view->strides, &view->shape, row_major(view->shape.rank));
    if (layout) TRY(blame(read_strides(view, layout), entry->name));
    TRY(blame(view_reach(bytes, view), entry->name));
    if (*bytes == 0) view->offset = 0;
    return TN_OK;
}

/* Checks that all the layouts together fit the allowance, before any of them is allocated. */
static tn_status check_spread(const Case *file) {
    const Entry *entries = file->bundle->entries;
    Allowance allowance = {.extra = file->context->settings.element_allowance};
    for (int i = 0; i < file->bundle->count; i++)
        allowance.given += tn_tensor_numel(entries[i].tensor);
    for (int i = 0; i < file->bundle->count; i++) {
        View view;
        int64_t bytes;
        TRY(read_layout(&view, &bytes, file, &entries[i]));
        TRY(blame(allowance_spend(&allowance, bytes / dtype_size(view.dtype)), "layout"));
    }
    return TN_OK;
}

/* Copies element by element, since a layout may overlap itself, as an expanded tensor's does. */
static void scatter(const View *view, const char *row_major) {
    const int64_t size = dtype_size(view->dtype), count = view_numel(view);
    int64_t index[MAX_DIMS] = {0};
    char *at = view_data(view);
    for (int64_t i = 0; i < count; i++) {
        memcpy(at, row_major + i * size, (size_t)size);
        int d = view->shape.rank - 1;
        for (; d >= 0 && ++index[d] == view->shape.sizes[d]; d--) {
            at -= (index[d] - 1) * view->strides[d] * size;
            index[d] = 0;
        }
        if (d >= 0) at += view->strides[d] * size;
    }
}

/* Builds the strided storage on the host in `stages[0]`, and copies it to the device in
 * `stages[1]`. `stages[2]` gets the tensor that views it. */
static tn_status lay_out(tn_tensor *stages[3], const Case *file, const Entry *entry,
                         tn_device device) {
    View view;
    int64_t bytes;
    TRY(read_layout(&view, &bytes, file, entry));
    TRY(tn_empty(file->context, &stages[0], TN_INTS(bytes), TN_UINT8, tn_cpu()));
    view.storage = stages[0]->view.storage;
    if (json_object_get(file->layouts, entry->name)) {
        memset(view.storage->data, 0, (size_t)bytes);
        scatter(&view, tn_tensor_data(entry->tensor));
    } else {
        memcpy(view.storage->data, tn_tensor_data(entry->tensor), (size_t)bytes);
    }
    TRY(tn_to_device(file->context, &stages[1], stages[0], device));
    view.storage = stages[1]->view.storage;
    return tensor_from_view(&stages[2], &view);
}

static tn_status apply_tensor(const Case *file, const Entry *entry, tn_device device) {
    tn_tensor *stages[3] = {NULL};
    tn_status status = lay_out(stages, file, entry, device);
    if (status == TN_OK) status = tn_call_set_tensor(file->call, entry->name, stages[2]);
    for (int i = 0; i < COUNT_OF(stages); i++)
        tn_tensor_release(stages[i]);
    return status;
}

static tn_status check_layout_names(const Case *file) {
    const char *name;
    json_t *layout;
    json_object_foreach (file->layouts, name, layout) {
        if (!tn_bundle_tensor(file->bundle, name))
            return FAIL(TN_ERROR_FORMAT,
                        "the layout names '%.100s', which is no tensor of the case", name);
    }
    return TN_OK;
}

static tn_status read_case(Case *file, const tn_context *context, tn_device device) {
    const char *version = tn_bundle_metadata(file->bundle, "tenon_case"),
               *op = tn_bundle_metadata(file->bundle, "op");
    if (!version)
        return FAIL(TN_ERROR_FORMAT, "this is not a case file: its metadata has no 'tenon_case'");
    if (strcmp(version, "1") != 0)
        return FAIL(TN_ERROR_FORMAT,
                    "case format '%.40s' is unknown to Tenon %s, which reads format 1", version,
                    tn_version());
    if (!op) return FAIL(TN_ERROR_FORMAT, "the case names no 'op'");
    TRY(read_section(&file->args, file->bundle, "args"));
    TRY(read_section(&file->flags, file->bundle, "flags"));
    TRY(read_section(&file->layouts, file->bundle, "layout"));
    TRY(check_layout_names(file));
    TRY(tn_context_clone(&file->context, context));
    TRY(check_spread(file));
    TRY(tn_call_create(&file->call, op));
    TRY(tn_call_set_trusted(file->call, false));
    TRY(apply_flags(file));
    TRY(apply_args(file));
    TRY(tn_call_set_device(file->call, device));
    for (int i = 0; i < file->bundle->count; i++)
        TRY(apply_tensor(file, &file->bundle->entries[i], device));
    return TN_OK;
}

tn_status tn_case_load(tn_context *context, tn_call **call, const char *path, tn_device device) {
    TRY(REQUIRE(context));
    TRY(REQUIRE(call));
    const tn_device_info *present;
    TRY(tn_device_describe(&present, device));
    Case file = {0};
    TRY(tn_bundle_load(&file.bundle, path));
    tn_status status = bundle_require_all(file.bundle);
    if (status == TN_OK) status = blame(read_case(&file, context, device), path);
    if (status == TN_OK) {
        context->settings = file.context->settings;
        *call = tn_call_retain(file.call);
    }
    tn_call_release(file.call);
    tn_context_release(file.context);
    json_decref(file.args);
    json_decref(file.flags);
    json_decref(file.layouts);
    tn_bundle_release(file.bundle);
    return status;
}

#include "files/json.h"

tn_status json_parse_object(json_t **object, const char *text, size_t length, const char *what) {
    json_error_t error;
    json_t *parsed = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!parsed) return FAIL(TN_ERROR_FORMAT, "%s is not valid JSON: %s", what, error.text);
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return FAIL(TN_ERROR_FORMAT, "%s is not a JSON object", what);
    }
    *object = parsed;
    return TN_OK;
}

tn_status json_read_ints(tn_ints *list, int64_t *values, const json_t *array, const char *what) {
    const size_t count = json_array_size(array);
    if (count > MAX_DIMS)
        return FAIL(TN_ERROR_FORMAT, "'%s' has %zu entries; the limit is %d dims", what, count,
                    MAX_DIMS);
    bool valid = json_is_array(array);
    for (size_t i = 0; i < count; i++) {
        valid &= json_is_integer(json_array_get(array, i));
        values[i] = json_integer_value(json_array_get(array, i));
    }
    if (!valid) return FAIL(TN_ERROR_FORMAT, "'%s' is missing or not a list of integers", what);
    *list = (tn_ints){values, (int)count};
    return TN_OK;
}

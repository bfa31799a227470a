#include "files/json.h"

#include "runtime/float_mode.h"

#include <errno.h>
#include <string.h>

/* Jansson recurses for each level, and takes up to 150 bytes for each value. */
enum { MAX_DEPTH = 16, MAX_VALUES = 400000 };

/* Checks the limits, and also gives an upper bound on the length of a token. */
static tn_status check_limits(size_t *longest_token, const char *text, size_t length,
                              const char *what) {
    int depth = 0, values = 0;
    bool in_string = false;
    size_t token_start = 0;
    *longest_token = 0;
    for (size_t i = 0; i < length; i++) {
        const char c = text[i];
        if (c == '"') in_string = !in_string;
        if (in_string && c == '\\') i++;
        if (i - token_start > *longest_token) *longest_token = i - token_start;
        if (in_string || !c || !strchr("[{,}]", c)) continue;
        token_start = i;
        depth += (c == '[' || c == '{') - (c == ']' || c == '}');
        values += c != ']' && c != '}';
        if (depth > MAX_DEPTH)
            return FAIL(TN_ERROR_FORMAT, "%s nests too deeply; the limit is %d levels", what,
                        MAX_DEPTH);
        if (values > MAX_VALUES)
            return FAIL(TN_ERROR_FORMAT, "%s has too many values; the limit is %d", what,
                        MAX_VALUES);
    }
    return TN_OK;
}

tn_status json_check_limits(const char *text, size_t length, const char *what) {
    size_t longest_token;
    return check_limits(&longest_token, text, length, what);
}

/* Jansson 2.14 does not notice when its buffer for a token cannot grow: it drops a character, and
 * may then abort or read past the end. So it is fed ["    ",TEXT], whose first string is longer
 * than any token. The buffer grows only within that, where we can look for a failure and stop. */
typedef struct Feed {
    struct Piece {
        const char *chars; /* NULL for spaces */
        size_t length;
    } pieces[5];
    int next;
} Feed;

enum { CLOSING_QUOTE = 2 };

static size_t read_feed(void *buffer, size_t capacity, void *state) {
    Feed *feed = state;
    while (feed->next < COUNT_OF(feed->pieces) && feed->pieces[feed->next].length == 0)
        feed->next++;
    if (feed->next == COUNT_OF(feed->pieces) || (feed->next == CLOSING_QUOTE && errno == ENOMEM))
        return 0;
    struct Piece *piece = &feed->pieces[feed->next];
    const size_t length = piece->length < capacity ? piece->length : capacity;
    if (piece->chars) {
        memcpy(buffer, piece->chars, length);
        piece->chars += length;
    } else {
        memset(buffer, ' ', length);
    }
    piece->length -= length;
    return length;
}

tn_status json_parse_object(json_t **object, const char *text, size_t length, const char *what) {
    size_t longest_token;
    TRY(check_limits(&longest_token, text, length, what));
    /* The buffer grows at powers of two. An odd length ensures that it does not grow on the closing
     * quote. */
    const size_t spaces = (longest_token + 8) | 1;
    Feed feed = {.pieces = {{"[\"", 2}, {NULL, spaces}, {"\",", 2}, {text, length}, {"]", 1}}};
    json_error_t error;
    errno = 0;
    const unsigned callers_mode = float_mode_enter();
    json_t *pair = json_load_callback(read_feed, &feed, JSON_REJECT_DUPLICATES, &error);
    float_mode_leave(callers_mode);
    if (!pair && errno == ENOMEM) return OUT_OF_MEMORY();
    if (!pair) return FAIL(TN_ERROR_FORMAT, "%s is not valid JSON: %s", what, error.text);
    const bool is_object = json_array_size(pair) == 2 && json_is_object(json_array_get(pair, 1));
    if (is_object) *object = json_incref(json_array_get(pair, 1));
    json_decref(pair);
    return is_object ? TN_OK : FAIL(TN_ERROR_FORMAT, "%s is not a JSON object", what);
}

size_t json_write(char *text, size_t capacity, const json_t *value) {
    const unsigned callers_mode = float_mode_enter();
    const size_t length = json_dumpb(value, text, capacity, JSON_COMPACT | JSON_ENCODE_ANY);
    float_mode_leave(callers_mode);
    return length;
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

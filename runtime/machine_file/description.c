#include "runtime/machine_file/description.h"

#include "runtime/text.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    tn_dtype format;
    int longest_block;
    int needed_from; /* the compute capability from which planners count on it */
} cores[] = {
    {"tensor_core.float16", TN_FLOAT16, 16, 0},
    {"tensor_core.bfloat16", TN_BFLOAT16, 16, 80},
    {"tensor_core.tf32", TN_TF32, 16, 80},
    {"tensor_core.float8", TN_FLOAT8_E4M3FN, 32, INT32_MAX},
};

/* Empty if there is no such line. */
static Text property(const char *text, const char *name) {
    Text value = {""};
    const size_t length = strlen(name);
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        const size_t end = strcspn(line, "\n");
        if (strncmp(line, name, length) == 0 && line[length] == '=') {
            text_append(&value, "%.*s", (int)(end - length - 1), line + length + 1);
            break;
        }
        line += end;
    }
    return value;
}

static tn_status read_words(char words[MAX_PROPERTY_BYTES], const char *text, const char *name) {
    const Text value = property(text, name);
    const size_t length = strlen(value.chars);
    if (length == 0 || length >= MAX_PROPERTY_BYTES)
        return FAIL(TN_ERROR_FORMAT, "'%s' must have 1 to %d characters", name,
                    MAX_PROPERTY_BYTES - 1);
    memcpy(words, value.chars, length + 1);
    return TN_OK;
}

static tn_status read_number(int64_t *number, const char *text, const char *name, int64_t most) {
    if (parse_int(number, property(text, name).chars) == TN_OK && *number >= 1 && *number <= most)
        return TN_OK;
    return FAIL(TN_ERROR_FORMAT, "'%s' must be a number from 1 to %" PRId64, name, most);
}

static tn_status read_small_number(int *number, const char *text, const char *name) {
    int64_t wide;
    TRY(read_number(&wide, text, name, 4096));
    *number = (int)wide;
    return TN_OK;
}

static tn_status read_core(TensorCore *core, const char *text, const char *name, int longest) {
    const Text value = property(text, name);
    int64_t v[3];
    int count;
    if (parse_ints(v, &count, 3, NULL, value.chars) != TN_OK || count != 3 || v[0] < 1 ||
        v[0] > longest || (v[0] & (v[0] - 1)) || v[1] < 13 || v[1] > 25 || v[2] < -300 ||
        v[2] > -126)
        return FAIL(TN_ERROR_FORMAT,
                    "'%s' must be a block that is a power of two up to %d, 13 to 25 bits, and a "
                    "lowest exponent from -300 to -126",
                    name, longest);
    *core = (TensorCore){(int)v[0], (int)v[1], (int)v[2]};
    return TN_OK;
}

static tn_status read_gpu(Machine *gpu, const char *text) {
    const int64_t most_bytes = INT64_C(1) << 50;
    TRY(read_number(&gpu->info.memory_bytes, text, "memory_bytes", most_bytes));
    TRY(read_number(&gpu->info.cache_bytes, text, "cache_bytes", most_bytes));
    TRY(read_small_number(&gpu->info.processors, text, "processors"));
    TRY(read_small_number(&gpu->info.compute_capability, text, "compute_capability"));
    TRY(read_small_number(&gpu->info.fp32_per_fp64, text, "fp32_per_fp64"));
    for (int i = 0; i < COUNT_OF(cores); i++)
        if (gpu->info.compute_capability >= cores[i].needed_from ||
            property(text, cores[i].name).chars[0])
            TRY(read_core(&gpu->tensor_cores[cores[i].format], text, cores[i].name,
                          cores[i].longest_block));
    return TN_OK;
}

tn_status parse_description(Description *description, const char *text) {
    for (int i = 0; text[i]; i++)
        if (i == MAX_DESCRIPTION_BYTES || (text[i] != '\n' && (text[i] < ' ' || text[i] > '~')))
            return FAIL(TN_ERROR_FORMAT, "expected at most %d characters of printable ASCII",
                        MAX_DESCRIPTION_BYTES);
    *description = (Description){
        .text = text, .gpu.info = {.model = description->model, .features = description->features}};
    TRY(read_words(description->model, text, "model"));
    TRY(read_words(description->features, text, "features"));
    TRY(read_words(description->pytorch, text, "pytorch"));
    TRY(read_words(description->cublas, text, "cublas"));
    TRY(read_words(description->cudnn, text, "cudnn"));
    return read_gpu(&description->gpu, text);
}

static bool differs(const Description *a, const Description *b, const char *name) {
    return strcmp(property(a->text, name).chars, property(b->text, name).chars) != 0;
}

const char *differing_property(const Description *a, const Description *b) {
    static const char *const names[] = {
        "model", "compute_capability", "processors", "pytorch", "cublas", "cudnn"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (differs(a, b, names[i])) return names[i];
    for (int i = 0; i < COUNT_OF(cores); i++)
        if (differs(a, b, cores[i].name)) return cores[i].name;
    return NULL;
}

tn_status require_same_machine(const Description *a, const Description *b) {
    const char *name = differing_property(a, b);
    if (!name) return TN_OK;
    return FAIL(TN_ERROR_ARGUMENT,
                "cannot merge files of different GPUs or versions: %s is '%s' in one and '%s' in "
                "another",
                name, property(a->text, name).chars, property(b->text, name).chars);
}

#include "tools/bench/lists.h"

#include "tools/harness/row.h"

#include <stdlib.h>

/* The items lie in one copy of the text, which starts at the first. */
static List split_at(const char *text, char separator) {
    const int64_t length = (int64_t)strlen(text);
    List list = {allocate(length + 1, sizeof(char *)), 1};
    list.items[0] = memcpy(allocate(length + 1, 1), text, (size_t)length);
    int depth = 0;
    for (char *at = list.items[0]; *at; at++) {
        depth += (*at == '[' || *at == '(') - (*at == ']' || *at == ')');
        if (*at != separator || depth > 0) continue;
        *at = '\0';
        list.items[list.count++] = at + 1;
    }
    return list;
}

List split_list(const char *text) {
    return text ? split_at(text, ',') : (List){0};
}

void free_list(List list) {
    if (list.count > 0) free(list.items[0]);
    free(list.items);
}

/* FILE or FILE:NAME. */
static bool names_a_file(const char *text) {
    const List copy = split_at(text, '\0');
    char *colon = strrchr(copy.items[0], ':');
    if (colon) *colon = '\0';
    const bool is_file = file_exists(text) || file_exists(copy.items[0]);
    free_list(copy);
    return is_file;
}

/* `dim=0,2` is one list of dims, as in `tenon run`. Two values are written `dim=[0],[2]`. */
List split_values(const tn_param_info *param, const char *text) {
    const bool takes_tensors =
        param && (param->type <= TN_PARAM_OPERAND || param->type == TN_PARAM_TENSORS);
    const bool is_bare_list = param && param->type == TN_PARAM_INTS && !strpbrk(text, "[(");
    return split_at(text, is_bare_list || (takes_tensors && names_a_file(text)) ? '\0' : ',');
}

static void add_shape(Shapes *shapes, const Dims *shape) {
    if (shapes->count == MOST_ROWS) die("those lists combine to more than %d rows", MOST_ROWS);
    Dims *grown = realloc(shapes->items, (size_t)(shapes->count + 1) * sizeof *grown);
    if (!grown) die("out of memory");
    grown[shapes->count] = *shape;
    *shapes = (Shapes){grown, shapes->count + 1};
}

static Dims read_dims(const char *text, const char *separators, const char *whole) {
    Dims dims;
    if (!parse_dims(&dims, text, separators))
        die("expected a shape such as 8x64x56x56, of %d dims at most, not '%s'", MAX_RANK, whole);
    return dims;
}

/* Every choice of one size from each dim's list. The last dim's changes fastest. */
static void add_combinations(Shapes *shapes, List dims, const char *whole) {
    Dims sizes[MAX_RANK], shape = {.rank = dims.count};
    int chosen[MAX_RANK] = {0};
    for (int d = 0; d < dims.count; d++)
        sizes[d] = read_dims(dims.items[d], ",", whole);
    for (int d = 0; d >= 0;) {
        for (d = 0; d < dims.count; d++)
            shape.sizes[d] = sizes[d].sizes[chosen[d]];
        add_shape(shapes, &shape);
        for (d = dims.count - 1; d >= 0 && ++chosen[d] == sizes[d].rank; d--)
            chosen[d] = 0;
    }
}

/* Commas alone separate dims. Beside an x they may list shapes, or one dim's sizes. Only where the
 * op's number of dims is fixed, and is the number between the x's, does just one reading fit. */
void add_shapes(Shapes *shapes, const char *text, const tn_op_info *op) {
    if (!strchr(text, ',') || !strchr(text, 'x')) {
        const Dims shape = read_dims(text, "x,", text);
        add_shape(shapes, &shape);
        return;
    }
    const tn_workload_shape_info *wanted = op->workload->shape;
    const List dims = split_at(text, 'x');
    if (wanted->meaning && dims.count != wanted->fewest_dims)
        die("%s: the shape must be %s, with commas only between one dim's sizes, not '%s'",
            op->name, wanted->meaning, text);
    if (!wanted->meaning)
        die("%s takes any number of dims, so '%s' could list shapes or one dim's sizes; give "
            "--shape once for each shape",
            op->name, text);
    add_combinations(shapes, dims, text);
    free_list(dims);
}

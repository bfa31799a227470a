/* How each op's arguments follow from one shape. */
#pragma once

#include "tools/bench/data.h"

typedef struct Shapes {
    const char *meaning; /* of the sizes, where their number is fixed */
    int fewest_dims;
    Dims on_host, on_gpu; /* the defaults */
} Shapes;

typedef enum Role {
    VALUES,     /* in the row's dtype */
    STATISTICS, /* in the dtype that that computes in */
    TOTALS,     /* float32 */
    MASK,
    INDICES, /* into the shape's first dim */
    SIZES,   /* no tensor, but the sizes themselves */
} Role;

typedef struct Operand {
    const char *name;
    /* A character for each size: a digit; a to d for the shape's first four, z for its last; or
     * * for all of them, and < for all but the last. */
    const char *sizes;
    Fill fill;
    Role role;
} Operand;

enum { MOST_OPERANDS = 6, MOST_DEFAULTS = 2 };

typedef struct Recipe {
    const char *ops; /* between spaces */
    const Shapes *shapes;
    Operand operands[MOST_OPERANDS];
    const char *defaults[MOST_DEFAULTS]; /* NAME=VALUE */
    tn_dtype dtype;                      /* the default, if not float32 */
} Recipe;

/* An op that has none of its own takes a tensor of the shape as its `input`. */
const Recipe *find_recipe(const char *op);

bool suits_shape(const Recipe *recipe, const Dims *shape);
Dims operand_dims(const Operand *operand, const Dims *shape);

/* Whether `word` is among `words`, which stand between spaces. */
bool is_among(const char *word, const char *words);

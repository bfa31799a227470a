/* The command line's lists, where a comma may also be part of one value. */
#pragma once

#include "tools/bench/data.h"

typedef struct List {
    char **items;
    int count;
} List;

/* At the commas outside brackets. NULL gives no items. */
List split_list(const char *text);
/* The values that an op's argument is to take in turn. */
List split_values(const tn_param_info *param, const char *text);
void free_list(List list);

typedef struct Shapes {
    Dims *items;
    int count;
} Shapes;

/* Adds those that one `--shape` stands for. */
void add_shapes(Shapes *shapes, const char *text, const tn_op_info *op);

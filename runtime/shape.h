/* Shapes and strides, apart from any memory. */
#pragma once

#include "runtime/base.h"

#include <tenon/tensor.h>

enum { MAX_DIMS = 12 };

typedef struct Shape {
    int rank;
    int64_t sizes[MAX_DIMS];
} Shape;

/* Dims from the fastest-varying to the slowest. */
typedef struct DimOrder {
    uint8_t dims[MAX_DIMS];
} DimOrder;

TN_BEGIN_DECLS

/* Checks the length of a caller's list, but not its values. */
tn_status check_list(tn_ints list, const char *what);
tn_status shape_from_ints(Shape *shape, tn_ints sizes);
/* Like shape_from_ints, but for `numel` elements, with one size of -1 allowed. */
tn_status shape_infer(Shape *shape, tn_ints sizes, int64_t numel);
/* Fails if a size is negative or the sizes multiply to more than can be counted. */
tn_status shape_check(const Shape *shape);
tn_ints shape_ints(const Shape *shape);
int64_t shape_numel(const Shape *shape);
/* The product of the sizes of dims `begin` to `end` - 1. */
int64_t shape_span(const Shape *shape, int begin, int end);
bool same_shape(const Shape *a, const Shape *b);

/* Broadcasts `shape` with `other`, in place. Returns false if they are incompatible. */
bool shape_broadcast(Shape *shape, const Shape *other);

/* Resolves a dim that may count from the end. A 0-dim shape accepts 0 and -1. */
tn_status wrap_dim(int *wrapped, int64_t dim, const Shape *shape);

/* Marks the dims that a list names. The empty list names all. */
tn_status select_dims(bool selected[MAX_DIMS], tn_ints dims, const Shape *shape);
/* Returns the shape with the selected dims removed, or kept at size 1. */
Shape shape_reduced(const Shape *shape, const bool selected[MAX_DIMS], bool keepdim);

DimOrder format_order(int rank, tn_memory_format format);
static inline DimOrder row_major(int rank) {
    return format_order(rank, TN_CONTIGUOUS);
}
void dense_strides(int64_t *strides, const Shape *shape, DimOrder order);

TN_END_DECLS

/* What the ops that take indices share: from index tensors to keys, and from keys to kernels. */
#pragma once

#include "dispatch/sampler.h"
#include "ops/index/problem.h"

tn_status require_indices(const View *index);

/* An index tensor, and the dim that it points into. */
typedef struct IndexedDim {
    View index;
    int64_t size, stride;
    IndexRule rule;
} IndexedDim;

/* Checks the indices, and fills `output` as `result` says. The index and `origin`, which may be
 * NULL for keys, broadcast to the output. */
tn_status launch_lookup(Call *call, LookupResult result, const View *output, IndexedDim dim,
                        const View *origin);

/* Dense int64 positions in an array. */
typedef struct Keys {
    View view;
    IndexRule rule;
    bool are_valid; /* or else they are the caller's own indices, for the kernel to check */
} Keys;

/* Keys of this shape: the sum over the dims of index * stride. */
tn_status find_keys(Call *call, Keys *keys, const Shape *shape, const IndexedDim *dims, int count);

/* An array's dims in memory order, in three parts. Keys point into the middle one. */
typedef struct Slicing {
    DimOrder order;
    int64_t outer, size, inner;
} Slicing;

/* For a row-major array and its dims from `begin` to `end` - 1. */
Slicing slicing_of(const Shape *shape, int begin, int end);

/* Copies the slices that the keys name into `output`, which is dense [outer, keys, inner]. */
tn_status gather_slices(Call *call, const View *output, View source, Slicing slicing, Keys keys);

/* It scales nothing, and skips no key. */
Scatter scatter_of(ScatterOp op, ScatterCaller caller, Slicing slicing);

typedef struct ScatterOperands {
    const View *output; /* any strides; it may be any of the other operands */
    const View *input;  /* NULL stands for zeros */
    DimOrder order;     /* the slicing's */
    View source;
    DimOrder source_order; /* in which it is [outer, keys, inner] */
    Keys keys;
} ScatterOperands;

tn_status launch_scatter(Call *call, Scatter scatter, ScatterOperands operands);

/* Fills `output` with a number, or with a 0-dim tensor on the CPU. */
tn_status fill_with_scalar(const Call *call, const View *output, const View *value);

tn_status require_same_dtype(const View *source, const char *name, const View *input);

/* A sample's indices into a dim of this size. For a size of 0, every device must refuse them. */
void put_indices(const Sampler *s, const char *name, Shape shape, int64_t size);

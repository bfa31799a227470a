/* What an op's sample arguments are written with: see <tenon/sample.h>. */
#pragma once

#include "dispatch/op.h"

/* The arguments of a tn_workload_info. */
#define ARGUMENTS(...)                                                                             \
    .arguments = (const tn_workload_argument[]){__VA_ARGS__},                                      \
    .argument_count = COUNT_OF(((const tn_workload_argument[]){__VA_ARGS__}))
#define SIZED(name, sizes, role)                                                                   \
    { name, sizes, TN_ROLE_##role }
#define FIXED(name, value)                                                                         \
    { name, value, TN_ROLE_FIXED }

/* One random call in the making. */
struct Sampler {
    const Op *op;
    const tn_sampler *caller;
    tn_dtype dtype; /* of most tensors */
    int64_t scale;  /* of the bounds on their sizes */
};

#define SHAPE(...) ((Shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* From `low` to `high`, both included. */
int64_t sample_int(const Sampler *s, int64_t low, int64_t high);
/* True one time in `n`. */
bool sample_one_in(const Sampler *s, int n);
tn_dtype sample_any_dtype(const Sampler *s);
/* Mostly the sampler's own dtype. */
tn_dtype sample_dtype(const Sampler *s);
/* Its sizes are mostly small, at times 0 or 1, and at times fill vectors and leave a tail. */
Shape sample_shape(const Sampler *s, int fewest_dims, int most_dims, int64_t most_elements);
/* A shape that broadcasts to `shape`. */
Shape sample_broadcastable(const Sampler *s, Shape shape);
Shape joined_shape(Shape first, Shape second);

/* For a function that draws the samples of several ops. */
bool has_param(const Sampler *s, const char *name);

void put_text(const Sampler *s, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void put_list(const Sampler *s, const char *name, const int64_t *values, int count);
/* A number from `low` / 2 to `high` / 2, in steps of a half. */
void put_halves(const Sampler *s, const char *name, int low, int high);
/* Returns the value that it drew. */
bool put_flag(const Sampler *s, const char *name);

/* Some of the tensor's dims may be expanded. */
void put_between(const Sampler *s, const char *name, Shape shape, tn_dtype dtype, double low,
                 double high);
/* Values of both signs. */
void put_typed(const Sampler *s, const char *name, Shape shape, tn_dtype dtype);
/* The same in the sampler's dtype. The second at times leaves the argument out. */
void put_floats(const Sampler *s, const char *name, Shape shape);
void maybe_put_floats(const Sampler *s, const char *name, Shape shape);
/* Never expanded, so that the op can write into it. */
void put_positive(const Sampler *s, const char *name, Shape shape);

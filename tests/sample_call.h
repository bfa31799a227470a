/* A random call of an op, which can be made on any device. */
#pragma once

#include "tests/harness.h"

enum { MOST_ARGUMENTS = 16 };

typedef struct SampleArgument {
    char name[32];
    tn_tensor *tensor; /* or else: */
    char text[64];
} SampleArgument;

typedef struct SampleCall {
    const tn_op_info *op;
    SampleArgument arguments[MOST_ARGUMENTS];
    int count;
    tn_dtype dtype; /* of its floating tensors */
    int scale;      /* of the bounds on its sizes */
} SampleCall;

int op_count(void);
/* `usual`, unless the variable TENON_DRAWS asks for a longer run. */
int draws_per_op(int usual);

/* Its tensors are guarded, and on the backend's device. Most are valid calls. Every 32nd seed
 * may give one large enough to be shared among threads. */
SampleCall draw_call(const tn_op_info *op, uint64_t seed);

/* Whether every correct kernel gives the same result on the values that draw_call draws. */
bool has_one_result(const tn_op_info *op);

enum { SPECIALS = 8 };
extern const double specials[SPECIALS];

/* A drawn call's sums are exact in any order. These values round, and some are not numbers. */
void roughen(SampleCall *sample, bool has_specials);

/* The same call with row-major copies of its tensors, on `to`. */
SampleCall copy_sample(const SampleCall *sample, tn_device to);
/* For the caller to release. */
tn_call *make_call(const SampleCall *sample, tn_device on);
/* Its results are kept until the test ends. */
tn_status run_sample(const tn_context *under, tn_tensor **results, const SampleCall *sample,
                     tn_device on);
/* The op and its arguments, for a message. */
const char *describe_sample(const SampleCall *sample);

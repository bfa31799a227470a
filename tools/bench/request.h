/* What the command line asks to be timed: every combination of its lists. */
#pragma once

#include "tools/bench/data.h"
#include "tools/bench/lists.h"
#include "tools/harness/errors.h"
#include "tools/options.h"

/* An op or a case file. How a list is read depends on the op. */
typedef struct Subject {
    const char *name;
    List *values; /* of each of the request's arguments */
    Shapes shapes;
    int64_t row_count;
} Subject;

typedef struct Request {
    const Options *options;
    Subject *subjects;
    int subject_count;
    bool takes_every_op;
    Assignment *arguments;
    int argument_count;
    List devices, dtypes, layouts;
    List *settings; /* the values of each of the options' */
    bool cold;
    double seconds;
    Reference reference;
} Request;

/* One combination of the request's lists, which gives one row of the table. */
typedef struct Benchmark {
    const Request *request;
    const Subject *subject;
    const char *peer; /* such as "torch:cpu"; NULL for a device of Tenon's */
    tn_device device; /* where the tensors lie */
    Dims shape;       /* of rank 0 for the subject's own */
    tn_dtype format;  /* a dtype or TF32; none for the subject's own */
    bool has_layout;
    Layout layout;
    int64_t choice_of_settings, choice_of_arguments;
} Benchmark;

/* Refuses all that can be seen to be wrong before anything is timed. */
Request read_request(const Options *options);
void free_request(Request *request);

int64_t count_benchmarks(const Request *request);
/* The benchmarks of one heat differ only in their device, and come one after another. */
Benchmark benchmark_at(const Request *request, int64_t index);
/* One of the request's arguments, with the value that the benchmark takes from its list. */
Assignment argument_of(const Benchmark *benchmark, int index);

/* Sets the benchmark's settings and plan on `context`, and returns them in words. */
Label apply_benchmark_settings(tn_context *context, const Benchmark *benchmark);

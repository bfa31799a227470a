/* What the command line asks to be timed: every combination of its lists. */
#pragma once

#include "tools/bench/data.h"
#include "tools/options.h"

typedef struct List {
    Label *items;
    int count;
} List;

typedef enum Reference { AUTOMATIC, EXACT, FLOAT64, NO_REFERENCE, REFERENCE_COUNT } Reference;

extern const char *const reference_names[REFERENCE_COUNT];

typedef struct Request {
    const Options *options;
    const char **subjects; /* ops and case files */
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
    const char *subject;
    tn_device device;
    Dims shape;      /* of rank 0 for the subject's own */
    tn_dtype format; /* a dtype or TF32; none for the subject's own */
    bool has_layout;
    Layout layout;
    int64_t choice_of_settings;
} Benchmark;

/* Refuses all that can be seen to be wrong before anything is timed. */
Request read_request(const Options *options);
void free_request(Request *request);

int64_t count_benchmarks(const Request *request);
Benchmark benchmark_at(const Request *request, int64_t index);

/* Sets the benchmark's settings and plan on `context`, and returns them in words. */
Label apply_benchmark_settings(tn_context *context, const Benchmark *benchmark);

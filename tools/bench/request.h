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

/* One combination. */
typedef struct Trial {
    const Request *request;
    const char *subject;
    tn_device device;
    Dims shape;      /* of rank 0 for the subject's own */
    tn_dtype format; /* a dtype or TF32; none for the subject's own */
    bool has_layout;
    Layout layout;
    int64_t choice_of_settings;
} Trial;

/* Refuses all that can be seen to be wrong before anything is timed. */
Request read_request(const Options *options);
void free_request(Request *request);

int64_t count_trials(const Request *request);
Trial trial_at(const Request *request, int64_t index);

/* Sets the trial's settings and plan on `context`, and returns them in words. */
Label apply_trial_settings(tn_context *context, const Trial *trial);

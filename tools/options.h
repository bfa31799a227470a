/* The command line. */
#pragma once

#include "tools/support.h"

typedef enum Command {
    RUN = 1,
    DIFF = 2,
    BENCH = 4,
    INFO = 8,
    EXPLAIN = 16,
    DEMO = 32,
    AUDIT = 64,
    MACHINE = 128
} Command;

typedef struct Assignment {
    Label name;
    const char *value;
} Assignment;

typedef struct Options {
    const char **words; /* the positional arguments */
    int word_count;
    const char **shapes;
    int shape_count;
    Assignment *settings;
    int setting_count;
    /* These are NULL where not given. A flag that is given points at its own name. */
    const char *device, *output, *dtype, *trace, *csv, *help;
    const char *layout, *cache, *time, *reference, *baseline;
    const char *side_a, *side_b, *json, *html;
    tn_plan *plan;
} Options;

Options parse_options(Command command, int count, char *const *arguments);
void free_options(Options *options);

Assignment parse_assignment(const char *text);
tn_device chosen_device(const Options *options);
void apply_options(tn_context *context, const Options *options);

/* Each returns the exit status. */
int command_run(const Options *options);
int command_explain(const Options *options);
int command_diff(const Options *options);
int command_bench(const Options *options);
int command_info(const Options *options);
int command_machine(const Options *options);
int command_demo(const Options *options);
int command_audit(const Options *options);

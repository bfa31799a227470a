/* Machine files. Each describes one GPU with one set of library versions, and says which kernel
 * cuBLAS and cuDNN take for which call. See docs/machines.md.
 *
 * To compute with one, give "sim:FILE" to tn_device_parse. This header is for programs that
 * inspect, merge or write them. */
#ifndef TENON_MACHINE_H
#define TENON_MACHINE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

/* The contents of a file. It never changes, so threads can share it. */
typedef struct tn_machine tn_machine;

TN_CHECKED tn_status tn_machine_load(tn_machine **machine, const char *path);
/* The H100's file, which ships with the library and which `sim:h100` uses. */
TN_CHECKED tn_status tn_machine_load_shipped(tn_machine **machine);
TN_API tn_machine *tn_machine_retain(tn_machine *machine);
TN_API void tn_machine_release(tn_machine *machine);

/* The GPU and the library versions, as lines of NAME=VALUE. */
TN_API const char *tn_machine_description(const tn_machine *machine);

/* How well a plan stands for a library's kernel. Files hold these numbers. */
typedef enum tn_plan_fit {
    TN_FIT_NONE = 0,        /* no plan gives the kernel's bits */
    TN_FIT_RACING = 1,      /* the kernel's threads race, so its own runs differ */
    TN_FIT_UNCONFIRMED = 2, /* no probe has checked the plan */
    TN_FIT_EXACT = 3,       /* the plan gave the bits of the kernel on probes */
} tn_plan_fit;

/* A kernel that a library can take. */
typedef struct tn_choice {
    const char *plan;   /* the fields that overrule the planner's own, as text */
    const char *kernel; /* a few words for people */
    tn_plan_fit fit;
} tn_choice;

/* Returns NULL for an index past the last choice. */
TN_API const tn_choice *tn_machine_choice_at(const tn_machine *machine, int index);

/* A library call is a kind, which is text, and up to this many dims, each below 2^31. */
#define TN_MAX_LIBRARY_DIMS 16

/* The table of one kind of call. Owned by the machine. Later versions may add fields at the end. */
typedef struct tn_table_info {
    const char *kind;
    int dim_count;
    int64_t rows, stretches;
    int64_t tree_nodes; /* 0 if it has no predictor */
} tn_table_info;

/* Returns NULL for an index past the last table. */
TN_API const tn_table_info *tn_machine_table_at(const tn_machine *machine, int index);

/* How a choice is known, which decides the call's label. */
typedef enum tn_choice_source {
    TN_CHOICE_UNKNOWN = 0,    /* the planner has to guess */
    TN_CHOICE_UNMODELLED = 1, /* no plan fits the kernel: approximate */
    TN_CHOICE_RACING = 2,     /* the kernel's threads race: approximate */
    TN_CHOICE_PREDICTED = 3,  /* the choice or its plan was not measured for this call: assumed */
    TN_CHOICE_MEASURED = 4,   /* verified */
} tn_choice_source;

TN_API const char *tn_choice_source_name(tn_choice_source source);

/* Sets `*choice` to NULL if the source is TN_CHOICE_UNKNOWN. */
TN_CHECKED tn_status tn_machine_look_up(const tn_machine *machine, const tn_choice **choice,
                                        tn_choice_source *source, const char *kind, tn_ints dims);

/* The call of cuBLAS or cuDNN that a kernel stands for, as a trace event shows it. It is valid
 * until the tracer returns. Later versions may add fields at the end. */
typedef struct tn_library_call {
    const char *library;
    const char *kind;
    tn_ints dims;
    tn_choice_source source;
    const char *kernel;  /* NULL if the source is TN_CHOICE_UNKNOWN, as is the summary */
    const char *summary; /* such as "cuBLAS splits K four ways at 1 row, and not at 64" */
} tn_library_call;

/* Collects what a new file will hold. Once it has run out of memory, every later call fails too. */
typedef struct tn_machine_writer tn_machine_writer;

TN_CHECKED tn_status tn_machine_writer_create(tn_machine_writer **writer, const char *description);
TN_API void tn_machine_writer_release(tn_machine_writer *writer);

/* Gives the number by which stretches and trees name the choice. */
TN_CHECKED tn_status tn_machine_writer_add_choice(tn_machine_writer *writer, int *number,
                                                  const tn_choice *choice);

/* Which values of a stretch were measured. Files hold these numbers. */
typedef enum tn_measured {
    TN_MEASURED_NONE = 0,
    TN_MEASURED_ENDS = 1,
    TN_MEASURED_ALL = 2,
} tn_measured;

/* Values of a call's last dim, from `first` to `last` inclusive, that share a choice. */
typedef struct tn_stretch {
    int first, last;
    int choice;
    tn_measured measured;
} tn_stretch;

/* Adds stretches, in ascending order, for the calls whose other dims are `leading`. Where they
 * overlap earlier ones, a measured value wins, then one whose plan is exact, and then the later. */
TN_CHECKED tn_status tn_machine_writer_add_row(tn_machine_writer *writer, const char *kind,
                                               tn_ints leading, const tn_stretch *stretches,
                                               int count);

/* Sets the predictor for a kind's other calls. `operations` holds three numbers for each feature,
 * and `nodes` two for each node of the trees, as docs/machines.md defines them. */
TN_CHECKED tn_status tn_machine_writer_set_predictor(tn_machine_writer *writer, const char *kind,
                                                     int dim_count, tn_ints operations,
                                                     tn_ints nodes);

/* Merges in a file's rows and predictors. Refuses one of another GPU or of other versions. */
TN_CHECKED tn_status tn_machine_writer_add_machine(tn_machine_writer *writer,
                                                   const tn_machine *machine);

TN_CHECKED tn_status tn_machine_writer_save(const tn_machine_writer *writer, const char *path);

TN_END_DECLS

#endif

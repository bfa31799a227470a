/* What a machine file's writer has collected. machine_writer.c adds to it, and machine_encoder.c
 * turns it into a file. */
#pragma once

#include "files/collections.h"
#include "runtime/machine_file/contents.h"

typedef struct DraftTable {
    char kind[MAX_WORDS_BYTES + 1];
    int dim_count;
    Pool rows;           /* each row's leading dims, as an int[TN_MAX_LIBRARY_DIMS] */
    Buffer stretches;    /* for each row, a Buffer of tn_stretch */
    Predictor predictor; /* it has no nodes if there is none */
} DraftTable;

struct tn_machine_writer {
    char text[MAX_DESCRIPTION_BYTES + 1];
    Description description;
    Pool choices;  /* each as the file holds it, which starts with its fit */
    Pool kinds;    /* numbers the tables */
    Buffer tables; /* of DraftTable */
    bool ran_out_of_memory;
};

static inline DraftTable *draft_table(const tn_machine_writer *writer, int number) {
    return (DraftTable *)writer->tables.bytes + number;
}

static inline Buffer *draft_row(const DraftTable *table, int number) {
    return (Buffer *)table->stretches.bytes + number;
}

static inline tn_status writer_status(const tn_machine_writer *writer) {
    TRY(REQUIRE(writer));
    return writer->ran_out_of_memory ? OUT_OF_MEMORY() : TN_OK;
}

/* The part of a machine file that describes the GPU and the library versions. */
#pragma once

#include "runtime/machines.h"

enum { MAX_DESCRIPTION_BYTES = 4096, MAX_PROPERTY_BYTES = 100 };

typedef struct Description {
    const char *text; /* lines of NAME=VALUE */
    Machine gpu;      /* without a name; its other strings point into this struct */
    char model[MAX_PROPERTY_BYTES], features[MAX_PROPERTY_BYTES];
    char pytorch[MAX_PROPERTY_BYTES], cublas[MAX_PROPERTY_BYTES], cudnn[MAX_PROPERTY_BYTES];
} Description;

/* Keeps a pointer to the text. */
tn_status parse_description(Description *description, const char *text);

/* Returns the name of a property by which the libraries' choices or bits may differ, or NULL. */
const char *differing_property(const Description *a, const Description *b);
/* Fails, naming that property and both values. */
tn_status require_same_machine(const Description *a, const Description *b);

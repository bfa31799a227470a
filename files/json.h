#pragma once

#include "runtime/shape.h"

#include <jansson.h>

tn_status json_parse_object(json_t **object, const char *text, size_t length, const char *what);

/* Reads an array of at most MAX_DIMS integers into `values`, and points `list` at them. */
tn_status json_read_ints(tn_ints *list, int64_t *values, const json_t *array, const char *what);

#pragma once

#include "runtime/shape.h"

#include <jansson.h>

/* The limits on nesting and on the number of values, which parsing also checks. */
tn_status json_check_limits(const char *text, size_t length, const char *what);
tn_status json_parse_object(json_t **object, const char *text, size_t length, const char *what);

/* Returns the length of the whole text, which gets no terminator, or 0 if memory ran out. */
size_t json_write(char *text, size_t capacity, const json_t *value);

/* Reads an array of at most MAX_DIMS integers into `values`, and points `list` at them. */
tn_status json_read_ints(tn_ints *list, int64_t *values, const json_t *array, const char *what);

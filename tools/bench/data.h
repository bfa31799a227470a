/* The tensors that are timed: their shapes and their layouts. */
#pragma once

#include "tools/arguments.h"
#include "tools/support.h"

enum { MAX_RANK = 12 };

typedef struct Dims {
    int rank;
    int64_t sizes[MAX_RANK];
} Dims;

static inline tn_ints dims_ints(const Dims *dims) {
    return (tn_ints){dims->sizes, dims->rank};
}

/* Reads positive sizes, with one of `separators` between them. */
bool parse_dims(Dims *dims, const char *text, const char *separators);
Label join_sizes(tn_ints sizes, const char *separator);

typedef enum Layout { CONTIGUOUS, CHANNELS_LAST, TRANSPOSED, STRIDED, LAYOUT_COUNT } Layout;

extern const char *const layout_names[LAYOUT_COUNT];

/* The same values in that layout, or row-major if the tensor has too few dims for it. */
tn_tensor *laid_out(const tn_tensor *tensor, Layout layout);
/* STRIDED stands for any but the others. */
Layout layout_of(const tn_tensor *tensor);

/* The first of a call's tensors with the most dims, and floating if any is. NULL if the call has no
 * tensor. */
tn_tensor *main_tensor(const tn_call *call);
/* Takes over the caller's reference. */
void give_tensor(tn_call *call, const char *name, tn_tensor *tensor);

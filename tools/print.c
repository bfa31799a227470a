#include "tools/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRINT_WHOLE = 1000, EDGE = 3, PER_LINE = 8 };

Label element_label(Element element, tn_dtype dtype) {
    Label label = {""};
    if (dtype == TN_BOOL) {
        label_append(&label, "%s", element.integer ? "true" : "false");
    } else if (dtype == TN_UINT64) {
        label_append(&label, "%" PRIu64, (uint64_t)element.integer);
    } else if (!is_floating(dtype)) {
        label_append(&label, "%" PRId64, element.integer);
    } else {
        const int digits = 1 + (int)ceil((tn_dtype_describe(dtype)->mantissa_bits + 1) * log10(2));
        label_append(&label, "%.*g", digits, isnan(element.real) ? (double)NAN : element.real);
    }
    return label;
}

typedef struct Printer {
    tn_ints shape;
    tn_dtype dtype;
    bool edges_only;
} Printer;

static void print_separator(const Printer *printer, int dim, int64_t printed) {
    if (dim + 1 == printer->shape.count && printed % PER_LINE != 0)
        fputs(", ", stdout);
    else
        printf(",\n%*s", dim + 1, "");
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the rank
static void print_block(const Printer *printer, const Element *elements, int64_t count, int dim) {
    if (dim == printer->shape.count) {
        fputs(element_label(*elements, printer->dtype).chars, stdout);
        return;
    }
    const int64_t size = count > 0 ? printer->shape.values[dim] : 0;
    putchar('[');
    for (int64_t i = 0, printed = 0; i < size; i++, printed++) {
        if (i > 0) print_separator(printer, dim, printed);
        if (printer->edges_only && i == EDGE && size - EDGE > EDGE) {
            fputs("...", stdout);
            i = size - EDGE - 1;
        } else {
            print_block(printer, elements + i * (count / size), count / size, dim + 1);
        }
    }
    putchar(']');
}

void print_tensor(const tn_context *context, const char *name, const tn_tensor *tensor) {
    const int64_t count = tn_tensor_numel(tensor);
    Element *elements = read_elements(context, tensor);
    printf("%s: %s\n", name, tensor_label(tensor).chars);
    print_block(&(Printer){tn_tensor_shape(tensor), tn_tensor_dtype(tensor), count > PRINT_WHOLE},
                elements, count, 0);
    putchar('\n');
    free(elements);
}

#include "backends/replay/host/executor.h"

/* Walks the stretches along the innermost dim, with one division at the start only. */
typedef struct Walker {
    const Elements *elements;
    int64_t index[MAX_DIMS], offset;
} Walker;

static inline void walker_start(Walker *walker, const Elements *elements, int64_t position) {
    walker->elements = elements;
    walker->offset = walker->index[0] = 0;
    for (int d = 0; d < elements->rank; d++) {
        const int64_t outer = position < elements->sizes[d] ? 0 : position / elements->sizes[d];
        walker->index[d] = position - outer * elements->sizes[d];
        walker->offset += walker->index[d] * elements->strides[d];
        position = outer;
    }
}

static inline int64_t stretch_ahead(const Walker *walker, int64_t limit) {
    return min_i64(limit, walker->elements->sizes[0] - walker->index[0]);
}

static inline void to_next_stretch(Walker *walker) {
    const Elements *elements = walker->elements;
    for (int d = 0; d < elements->rank; d++) {
        if (d > 0 && walker->index[d] + 1 < elements->sizes[d]) {
            walker->index[d]++;
            walker->offset += elements->strides[d];
            return;
        }
        walker->offset -= walker->index[d] * elements->strides[d];
        walker->index[d] = 0;
    }
}

static inline void fill(Value *values, Value x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = x;
}

const Value *read_elements(Value *buffer, const Elements *elements, const char *data,
                           int64_t position, int64_t count) {
    const int64_t stride = elements->strides[0];
    if (!data || (elements->rank == 1 && elements->sizes[0] == 1)) {
        fill(buffer, data ? load_value(data, elements->dtype) : (Value)elements->constant, count);
        return buffer;
    }
    Walker walker;
    walker_start(&walker, elements, position);
    for (int64_t done = 0, length; done < count; done += length, to_next_stretch(&walker)) {
        length = stretch_ahead(&walker, count - done);
        if (stride == 0) {
            fill(buffer + done, load_value(data + walker.offset, elements->dtype), length);
            continue;
        }
        const Value *values =
            read_run(buffer + done, data + walker.offset, elements->dtype, stride, length);
        if (length == count) return values;
        if (values != buffer + done) memcpy(buffer + done, values, (size_t)length * sizeof(Value));
    }
    return buffer;
}

void write_elements(const Elements *elements, int64_t position, const Value *values,
                    int64_t count) {
    Walker walker;
    walker_start(&walker, elements, position);
    for (int64_t done = 0, length; done < count; done += length, to_next_stretch(&walker)) {
        length = stretch_ahead(&walker, count - done);
        write_run(elements->data + walker.offset, elements->dtype, elements->strides[0],
                  values + done, length);
    }
}

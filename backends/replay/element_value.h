#pragma once

#include "backends/replay/elements.h"
#include "ops/value.h"

FORMULA Value element_at(const Elements *elements, int64_t position) {
    return elements->data
               ? load_value(elements->data + element_offset(elements, position), elements->dtype)
               : (Value)elements->constant;
}

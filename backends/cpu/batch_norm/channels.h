/* Batch norm's coefficients, and the maps that apply them. */
#pragma once

#include "backends/cpu/direct.h"
#include "ops/batch_norm/formulas.h"

#define derive_forward VARIANT(derive_forward)
#define map_elements VARIANT(map_elements)

/* The Coefficients of many channels, or of their columns. */
typedef struct CoefficientTable {
    Value *mean, *scale, *shift, *slope;
} CoefficientTable;

enum { CHANNELS_AT_ONCE = 256 };

/* forward_coefficients for up to CHANNELS_AT_ONCE channels from `first` on. In training, the
 * table's `mean` and `scale` come holding their means and squared deviations. */
void derive_forward(CoefficientTable table, const BatchNorm *norm, int64_t first, int64_t count);

/* Elements take the table's entries in turn, `plane` of them to an entry, and start over after
 * `period` entries. */
typedef struct ChannelMapping {
    const BatchNorm *norm;
    CoefficientTable table;
    int64_t plane, period;
    bool backward, streams;
} ChannelMapping;

/* Maps `count` elements from `first` on, which is `phase` elements into that pattern. */
void map_elements(const ChannelMapping *mapping, int64_t first, int64_t count, int64_t phase);

#pragma once

#include "backends/cpu/run.h"
#include "backends/replay/map.h"

#define map_runs VARIANT(map_runs)

enum { LINE = CACHE_LINE / sizeof(Value) };

/* A run of each operand. An input steps by a line; or by 0 if it is one value, which fills one. */
typedef struct Runs {
    Value *output;
    const Value *inputs[MAX_MAP_INPUTS];
    int64_t steps[MAX_MAP_INPUTS];
    int64_t count;
    bool streams;
} Runs;

/* Applies the map's function to them. */
void map_runs(const Map *map, const Runs *runs);

/* The rates that the hardware reaches at best, measured. */
#pragma once

#include "tools/bench/stopwatch.h"

/* Bytes read and written per second by a plain copy that no cache holds. */
double copy_bandwidth(const Stopwatch *stopwatch, const tn_context *context, tn_device device);

/* Flops per second of multiply-adds on registers, on the context's threads. */
double cpu_peak_flops(const Stopwatch *stopwatch, const tn_context *context, const char *isa,
                      tn_dtype accumulator);

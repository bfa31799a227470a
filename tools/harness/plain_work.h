/* Fixed work for the CPU's threads. It uses nothing of the library, so its time tells of the
 * machine alone, and it leaves no library's threads awake. */
#pragma once

#include "backends/cpu/simd/peak.h"
#include "tools/harness/harness.h"

bool plain_copy(Harness *harness, int threads, void *to, const void *from, size_t bytes);
/* Each thread makes `rounds` rounds of the loop. */
bool plain_arithmetic(Harness *harness, int threads, PeakLoop loop, int rounds);

#pragma once

#include "backends/cpu/variant.h"
#include "ops/scan/problem.h"

#define scan_dense_lines VARIANT(scan_dense_lines)

/* Scans in ORDER_PAIRWISE, where `inner` is 1. */
void scan_dense_lines(int threads, const Scan *scan);

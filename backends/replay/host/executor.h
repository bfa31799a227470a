/* The kernels that follow plans on the host. Like the native kernels, they are built once for each
 * instruction set and value type. They give the same bits with every instruction set. */
#pragma once

#include "backends/cpu/run.h"
#include "backends/replay/elements.h"

#define host_reduce VARIANT(host_reduce)
#define reduce_pairwise VARIANT(reduce_pairwise)
#define sum_pairwise VARIANT(sum_pairwise)
#define host_moments VARIANT(host_moments)
#define scan_pairwise VARIANT(scan_pairwise)
#define host_map VARIANT(host_map)
#define host_scan VARIANT(host_scan)
#define host_gemm VARIANT(host_gemm)
#define host_conv VARIANT(host_conv)
#define host_depthwise VARIANT(host_depthwise)
#define host_depthwise_backward VARIANT(host_depthwise_backward)
#define host_winograd VARIANT(host_winograd)
#define host_rows VARIANT(host_rows)
#define suits_host_moments VARIANT(suits_host_moments)
#define suits_host_rows VARIANT(suits_host_rows)
#define read_elements VARIANT(read_elements)
#define write_elements VARIANT(write_elements)

/* Before a loop whose iterations share no memory that one of them writes. */
#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

Kernel host_reduce, host_map, host_scan, host_gemm, host_conv, host_moments, host_rows;
Kernel host_depthwise, host_depthwise_backward, host_winograd;
Kernel reduce_pairwise, sum_pairwise, scan_pairwise;
KernelPredicate suits_host_moments, suits_host_rows;

/* Whether `count` elements from `position` on follow each other in memory. */
static inline bool lie_dense(const Elements *elements, int64_t position, int64_t count) {
    const int64_t length = elements->sizes[0];
    return elements->strides[0] == dtype_size(elements->dtype) &&
           (position < length ? position : position % length) + count <= length;
}

/* Reads up to RUN elements, with `data` in place of their own pointer. Returns `buffer`, or their
 * address if they can be used in place. */
const Value *read_elements(Value *buffer, const Elements *elements, const char *data,
                           int64_t position, int64_t count);
void write_elements(const Elements *elements, int64_t position, const Value *values, int64_t count);

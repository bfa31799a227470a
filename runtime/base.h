/* What every internal file uses: error reporting and a little arithmetic. */
#pragma once

#include <tenon/base.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const tn_status tried = (call);                                                            \
        if (tried != TN_OK) return tried;                                                          \
    } while (0)

/* Marks a formula that C and CUDA both compile. */
#ifdef __CUDACC__
#define FORMULA static __host__ __device__ __forceinline__
#elif defined(__NO_INLINE__) /* -O0 or -fno-inline, which are asked for to compile quickly */
#define FORMULA static inline
#else
#define FORMULA static inline __attribute__((always_inline))
#endif

TN_BEGIN_DECLS

void set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

TN_END_DECLS

/* Puts "`subject`: " before the message if `status` is a failure, and passes the status on. */
static inline tn_status blame(tn_status status, const char *subject) {
    if (status != TN_OK) set_error("%.400s: %s", subject, tn_last_error());
    return status;
}

/* Sets this thread's message and yields `status`. It is a macro so that static analysers can see
 * which status is returned. */
#define FAIL(status, ...) (set_error(__VA_ARGS__), (tn_status)(status))
#define OUT_OF_MEMORY() FAIL(TN_ERROR_MEMORY, "out of memory")
#define REQUIRE(pointer) ((pointer) ? TN_OK : FAIL(TN_ERROR_ARGUMENT, "'%s' is NULL", #pointer))

FORMULA int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
FORMULA int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
FORMULA int64_t clamp_i64(int64_t x, int64_t low, int64_t high) {
    return max_i64(low, min_i64(x, high));
}
FORMULA int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
FORMULA int64_t round_down(int64_t a, int64_t multiple) {
    return a / multiple * multiple;
}
/* Returns the smallest e for which 2^e >= n. */
FORMULA int ceil_log2(int64_t n) {
    int exponent = 0;
    while (INT64_C(1) << exponent < n)
        exponent++;
    return exponent;
}
FORMULA int64_t power_of_two_above(int64_t n) {
    return INT64_C(1) << ceil_log2(n);
}
FORMULA int64_t power_of_two_below(int64_t n) {
    return max_i64(power_of_two_above(n + 1) / 2, 1);
}
FORMULA int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

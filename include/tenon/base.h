/* Statuses, error messages and the small value types that the rest of the API shares. */
#ifndef TENON_BASE_H
#define TENON_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TN_VERSION_MAJOR 0
#define TN_VERSION_MINOR 1
#define TN_VERSION_PATCH 0

#define TN_API __attribute__((visibility("default")))
#define TN_CHECKED __attribute__((visibility("default"), warn_unused_result))

#ifdef __cplusplus
#include <initializer_list>
#define TN_BEGIN_DECLS extern "C" {
#define TN_END_DECLS }
#else
#define TN_BEGIN_DECLS
#define TN_END_DECLS
#endif

TN_BEGIN_DECLS

/* A call that fails changes none of its arguments, and leaves the cause in tn_last_error(). */
typedef enum tn_status {
    TN_OK = 0,
    TN_ERROR_ARGUMENT = 1,    /* a missing, unknown or out-of-range argument */
    TN_ERROR_SHAPE = 2,       /* shapes, dims or strides that do not fit */
    TN_ERROR_DTYPE = 3,       /* a dtype that the op does not take */
    TN_ERROR_DEVICE = 4,      /* a device that is absent, mixed with another, or at fault */
    TN_ERROR_MEMORY = 5,      /* out of memory */
    TN_ERROR_UNSUPPORTED = 6, /* a valid request that this machine or build cannot meet */
    TN_ERROR_IO = 7,          /* the system refused to read or write a file */
    TN_ERROR_FORMAT = 8,      /* a damaged file, or one of another kind */
    TN_ERROR_INTERRUPTED = 9, /* the context's interrupt check asked the call to stop */
} tn_status;

/* Returns the message of this thread's latest failed call. It is valid until the thread's next
 * failure. */
TN_API const char *tn_last_error(void);
/* For libraries built on this one: makes `message` the thread's last error. Returns `status`. */
TN_API tn_status tn_fail(tn_status status, const char *message);

/* The version of the library that is running, as "major.minor.patch". */
TN_API const char *tn_version(void);

/* A borrowed list of integers: a shape, strides or dims. */
typedef struct tn_ints {
    const int64_t *values;
    int count;
} tn_ints;

TN_END_DECLS

/* TN_INTS(2, 3) writes a list in place, as a function's argument. TN_NO_INTS is the empty list:
 * the shape of a 0-dim tensor or, given to a reduction, every dim. */
#ifdef __cplusplus
inline tn_ints tn_ints_of(std::initializer_list<int64_t> list) {
    return {list.begin(), static_cast<int>(list.size())};
}
#define TN_INTS(...) tn_ints_of({__VA_ARGS__})
#define TN_NO_INTS (tn_ints{nullptr, 0})
#else
#define TN_INTS(...)                                                                               \
    ((tn_ints){(const int64_t[]){__VA_ARGS__},                                                     \
               (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))})
#define TN_NO_INTS ((tn_ints){NULL, 0})
#endif

#endif

/* Devices, their memory caches and their streams. */
#ifndef TENON_DEVICE_H
#define TENON_DEVICE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

typedef enum tn_device_type {
    TN_DEVICE_CPU = 0,
    TN_DEVICE_CUDA = 1,
    /* The next two devices keep their tensors in host memory, and compute on the CPU. */
    TN_DEVICE_SIM = 2,   /* what PyTorch returns on a GPU */
    TN_DEVICE_EXACT = 3, /* the true result, rounded once */
} tn_device_type;

/* The indices of the simulated GPUs. */
typedef enum tn_sim_gpu {
    TN_SIM_H100 = 0,
    TN_SIM_V100 = 1,
    TN_SIM_A100 = 2,
    TN_SIM_ADA = 3,
    TN_SIM_B200 = 4,
} tn_sim_gpu;

typedef struct tn_device {
    tn_device_type type;
    int index;
} tn_device;

static inline tn_device tn_cpu(void) {
    const tn_device device = {TN_DEVICE_CPU, 0};
    return device;
}

static inline tn_device tn_cuda(int index) {
    const tn_device device = {TN_DEVICE_CUDA, index};
    return device;
}

static inline tn_device tn_sim(tn_sim_gpu gpu) {
    const tn_device device = {TN_DEVICE_SIM, (int)gpu};
    return device;
}

static inline tn_device tn_exact(void) {
    const tn_device device = {TN_DEVICE_EXACT, 0};
    return device;
}

/* Reads "cpu", "cuda", "cuda:N", "sim:h100" and the like, or "exact". The device need not be
 * present. "sim:FILE" reads a machine file, which stays in memory until the process ends. */
TN_CHECKED tn_status tn_device_parse(tn_device *device, const char *name);

/* Counts the devices of a type, without those of machine files. Fails, saying why, where there are
 * none. */
TN_CHECKED tn_status tn_device_count(int *count, tn_device_type type);

/* Owned by the library. Later versions may add fields at the end. */
typedef struct tn_device_info {
    const char *name;     /* as tn_device_parse reads it */
    const char *model;    /* the vendor's name for it */
    const char *features; /* space-separated instruction sets or tensor-core formats */
    int64_t memory_bytes;
    int64_t cache_bytes;    /* the size of the last-level cache */
    int processors;         /* the cores that this process may use, or a GPU's SMs */
    int compute_capability; /* 90 for CUDA's 9.0; 0 for a CPU */
    int fp32_per_fp64;      /* peak float32 rate over peak float64 rate, without tensor cores */
} tn_device_info;

TN_CHECKED tn_status tn_device_describe(const tn_device_info **info, tn_device device);

/* The memory of released tensors is cached for reuse. These functions report the memory in use and
 * in the cache, and free the cache. */
TN_CHECKED tn_status tn_memory_usage(size_t *live_bytes, size_t *cached_bytes, tn_device device);
TN_CHECKED tn_status tn_memory_release_cache(tn_device device);

/* A queue of work on a GPU: see tn_context_set_stream. */
typedef struct tn_stream tn_stream;

TN_CHECKED tn_status tn_stream_create(tn_stream **stream, tn_device device);
/* Borrows a cudaStream_t, which must outlive the calls that run on it. */
TN_CHECKED tn_status tn_stream_wrap(tn_stream **stream, tn_device device, void *cuda_stream);
TN_API void *tn_stream_native(const tn_stream *stream);
TN_API tn_stream *tn_stream_retain(tn_stream *stream);
TN_API void tn_stream_release(tn_stream *stream);

TN_END_DECLS

#endif

/* Devices, memory, streams and events, over the CUDA runtime. */
#include "backends/cuda/driver.h"

#include "backends/cuda/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* By compute capability; each row holds until the next. */
static const struct Generation {
    int since;
    int fp32_per_fp64;
    const char *tensor_core_formats;
} generations[] = {
    {70, 2, "float16"},
    {75, 32, "float16 int8"},
    {80, 2, "float64 tf32 bfloat16 float16 int8"},
    {86, 64, "tf32 bfloat16 float16 int8"},
    {89, 64, "tf32 bfloat16 float16 float8 int8"},
    {90, 2, "float64 tf32 bfloat16 float16 float8 int8"},
    {103, 64, "tf32 bfloat16 float16 float8 int8"},
};

typedef struct Gpu {
    atomic_bool described;
    tn_device_info info;
    char name[16];
    struct cudaDeviceProp properties;
} Gpu;

static Gpu gpus[MAX_GPUS];
static int gpu_count;
static cudaError_t counting_error;

static void count_gpus(void) {
    counting_error = cudaGetDeviceCount(&gpu_count);
}

static tn_status count(int *found) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_gpus);
    if (counting_error == cudaErrorInsufficientDriver)
        return FAIL(TN_ERROR_DEVICE,
                    "no GPU can be used: the NVIDIA driver is missing, or older than CUDA %d",
                    CUDART_VERSION / 1000);
    if (counting_error != cudaSuccess)
        return FAIL(TN_ERROR_DEVICE, "no GPU can be used: %s", cudaGetErrorString(counting_error));
    *found = (int)min_i64(gpu_count, MAX_GPUS);
    return TN_OK;
}

static tn_status probe(Gpu *gpu, int index) {
    const struct cudaDeviceProp *properties = &gpu->properties;
    TRY(cuda_status(cudaGetDeviceProperties(&gpu->properties, index), "describe the GPU"));
    const int capability = 10 * properties->major + properties->minor;
    int row = COUNT_OF(generations) - 1;
    while (row > 0 && generations[row].since > capability)
        row--;
    snprintf(gpu->name, sizeof gpu->name, "cuda:%d", index);
    gpu->info = (tn_device_info){
        .name = gpu->name,
        .model = properties->name,
        .features = generations[row].tensor_core_formats,
        .memory_bytes = (int64_t)properties->totalGlobalMem,
        .cache_bytes = properties->l2CacheSize,
        .processors = properties->multiProcessorCount,
        .compute_capability = capability,
        .fp32_per_fp64 = generations[row].fp32_per_fp64,
    };
    gpu->described = true;
    return TN_OK;
}

static tn_status describe(const tn_device_info **info, int index) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    Gpu *gpu = &gpus[index];
    *info = &gpu->info;
    if (gpu->described) return TN_OK;
    pthread_mutex_lock(&mutex);
    const tn_status status = gpu->described ? TN_OK : probe(gpu, index);
    pthread_mutex_unlock(&mutex);
    return status;
}

/* For calls whose failure cannot be reported. The next launch would take it for its own. */
static void disregard(cudaError_t error) {
    if (error != cudaSuccess) cudaGetLastError();
}

/* In any other mode, a cudaMalloc or cudaFree of ours or of cuBLAS would break whichever capture
 * the caller has in progress. They are safe, since no graph's memory is freed before the graph. */
static tn_status enter(ThreadState *previous, int index) {
    TRY(cuda_status(cudaGetDevice(&previous->device), "find the current GPU"));
    if (previous->device != index) TRY(cuda_status(cudaSetDevice(index), "select the GPU"));
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    disregard(cudaThreadExchangeStreamCaptureMode(&mode));
    previous->capture_mode = (int)mode;
    return TN_OK;
}

static void leave(ThreadState previous, int index) {
    enum cudaStreamCaptureMode mode = (enum cudaStreamCaptureMode)previous.capture_mode;
    disregard(cudaThreadExchangeStreamCaptureMode(&mode));
    if (previous.device != index) disregard(cudaSetDevice(previous.device));
}

static tn_status allocate(void **data, int index, size_t bytes) {
    ThreadState previous;
    TRY(enter(&previous, index));
    const tn_status status = cuda_status(cudaMalloc(data, bytes), "allocate");
    leave(previous, index);
    return status;
}

static void release(int index, void *data) {
    ThreadState previous;
    if (enter(&previous, index) != TN_OK) return; /* the process is exiting */
    disregard(cudaFree(data));
    leave(previous, index);
}

static tn_status stream_wait(void *stream) {
    return cuda_status(cudaStreamSynchronize(stream), "finish its work");
}

static tn_status transfer(void *to, const void *from, size_t bytes, void *stream) {
    TRY(cuda_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copy"));
    return stream_wait(stream);
}

static tn_status stream_create(void **stream) {
    return cuda_status(cudaStreamCreateWithFlags((cudaStream_t *)stream, cudaStreamNonBlocking),
                       "create a stream");
}
static void stream_destroy(void *stream) {
    disregard(cudaStreamDestroy(stream));
}
static tn_status event_create(void **event, EventKind kind) {
    const unsigned flags = kind == EVENT_TIMED ? cudaEventDefault : cudaEventDisableTiming;
    return cuda_status(cudaEventCreateWithFlags((cudaEvent_t *)event, flags), "create an event");
}
static void event_destroy(void *event) {
    disregard(cudaEventDestroy(event));
}
static tn_status event_record(void *event, void *stream) {
    return cuda_status(cudaEventRecord(event, stream), "record an event");
}
static void event_wait(void *event) {
    disregard(cudaEventSynchronize(event));
}

static tn_status event_elapsed(double *seconds, void *start, void *stop) {
    float milliseconds;
    TRY(cuda_status(cudaEventSynchronize(stop), "finish its work"));
    TRY(cuda_status(cudaEventElapsedTime(&milliseconds, start, stop), "read a timer"));
    *seconds = 1e-3 * (double)milliseconds;
    return TN_OK;
}

/* Relaxed, because our allocator and NVIDIA's libraries may call cudaMalloc meanwhile. */
static tn_status capture_begin(void *stream) {
    return cuda_status(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed),
                       "begin a graph");
}

static tn_status capture_end(void **graph, void *stream) {
    cudaGraph_t recording;
    TRY(cuda_status(cudaStreamEndCapture(stream, &recording), "end the graph"));
    const cudaError_t error = cudaGraphInstantiate((cudaGraphExec_t *)graph, recording, 0);
    disregard(cudaGraphDestroy(recording));
    return cuda_status(error, "prepare the graph");
}

static tn_status capture_state(CaptureState *state, void *stream) {
    enum cudaStreamCaptureStatus status;
    cudaGraph_t graph;
#if CUDART_VERSION >= 13000
    cudaError_t error =
        cudaStreamGetCaptureInfo(stream, &status, &state->id, &graph, NULL, NULL, NULL);
#else
    cudaError_t error = cudaStreamGetCaptureInfo(stream, &status, &state->id, &graph, NULL, NULL);
#endif
    if (error == cudaSuccess && status == cudaStreamCaptureStatusInvalidated)
        error = cudaErrorStreamCaptureInvalidated;
    TRY(cuda_status(error, "use the stream"));
    state->graph = status == cudaStreamCaptureStatusActive ? graph : NULL;
    return TN_OK;
}

/* CUDA passes a graph's user objects on to its clones, its instances and their launches. */
static tn_status graph_on_destroy(void *graph, void (*callback)(void *), void *argument) {
    cudaUserObject_t object;
    TRY(cuda_status(
        cudaUserObjectCreate(&object, argument, callback, 1, cudaUserObjectNoDestructorSync),
        "keep memory for the graph"));
    return cuda_status(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove),
                       "keep memory for the graph");
}

static tn_status graph_launch(void *graph, void *stream) {
    return cuda_status(cudaGraphLaunch(graph, stream), "launch the graph");
}

static void graph_destroy(void *graph) {
    disregard(cudaGraphExecDestroy(graph));
}

const Driver cuda_driver = {
    .count = count,
    .describe = describe,
    .allocate = allocate,
    .free = release,
    .enter = enter,
    .leave = leave,
    .transfer = transfer,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_wait = event_wait,
    .event_elapsed = event_elapsed,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .capture_state = capture_state,
    .graph_on_destroy = graph_on_destroy,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
};

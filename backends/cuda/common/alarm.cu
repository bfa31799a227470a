#include "backends/cuda/common/alarm.cuh"

#include <pthread.h>

namespace {

// Pinned memory is slow to allocate, so flags are kept. There is one for each thread that has
// waited at the same time.
struct PinnedFlag {
    int value;
    PinnedFlag *next;
};

PinnedFlag *spare_flags;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

} // namespace

tn_status borrow_alarm(Alarm *alarm) {
    pthread_mutex_lock(&mutex);
    PinnedFlag *flag = spare_flags;
    if (flag) spare_flags = flag->next;
    pthread_mutex_unlock(&mutex);
    if (!flag)
        TRY(cuda_status(
            cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocPortable | cudaHostAllocMapped),
            "allocate"));
    flag->value = 0;
    *alarm = {&flag->value};
    return TN_OK;
}

void return_alarm(Alarm alarm) {
    PinnedFlag *flag = reinterpret_cast<PinnedFlag *>(const_cast<int *>(alarm.flag));
    pthread_mutex_lock(&mutex);
    flag->next = spare_flags;
    spare_flags = flag;
    pthread_mutex_unlock(&mutex);
}

tn_status read_back(const Launch *launch, void *to, const void *from, size_t bytes) {
    const cudaStream_t stream = cudaStream_t(launch->stream);
    TRY(cuda_status(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream), "copy"));
    return cuda_status(cudaStreamSynchronize(stream), "finish its work");
}

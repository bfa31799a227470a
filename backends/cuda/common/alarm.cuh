// How a kernel tells the host of a bad argument. An assertion on the device would cost the process
// its CUDA context, so the host waits and looks.
#pragma once

#include "backends/cuda/common/grid.cuh"

// A flag in the host's memory. Where nobody will look there is none.
struct Alarm {
    volatile int *flag;

    __device__ void raise() const {
        if (flag) *flag = 1;
    }
};

tn_status borrow_alarm(Alarm *alarm);
void return_alarm(Alarm alarm);

// Calls `queue` with an Alarm, and waits for the stream. After a failure of CUDA's, a later alarm
// may be false.
template <typename Queue>
tn_status watch(const Launch *launch, bool *was_raised, Queue queue) {
    Alarm alarm;
    TRY(borrow_alarm(&alarm));
    tn_status status = queue(alarm);
    if (status == TN_OK)
        status =
            cuda_status(cudaStreamSynchronize(cudaStream_t(launch->stream)), "finish its work");
    *was_raised = *alarm.flag;
    return_alarm(alarm);
    return status;
}

// As `watch`, but it also calls `follow`, and does not wait for the work that this queues. The GPU
// then stays busy while the host wakes.
template <typename Queue, typename Follow>
tn_status watch_ahead(const Launch *launch, bool *was_raised, Queue queue, Follow follow) {
    cudaEvent_t watched;
    TRY(cuda_status(cudaEventCreateWithFlags(&watched, cudaEventDisableTiming), "create an event"));
    const auto run = [&](Alarm alarm) {
        TRY(queue(alarm));
        TRY(cuda_status(cudaEventRecord(watched, cudaStream_t(launch->stream)), "record an event"));
        TRY(follow());
        return cuda_status(cudaEventSynchronize(watched), "finish its work");
    };
    Alarm alarm;
    tn_status status = borrow_alarm(&alarm);
    if (status == TN_OK) {
        status = run(alarm);
        *was_raised = *alarm.flag;
        return_alarm(alarm);
    }
    cudaEventDestroy(watched);
    return status;
}

// Waits for the stream.
tn_status read_back(const Launch *launch, void *to, const void *from, size_t bytes);

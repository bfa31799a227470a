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

// Waits for the stream.
tn_status read_back(const Launch *launch, void *to, const void *from, size_t bytes);

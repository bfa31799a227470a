/* NCCL is loaded at its first use, so that programs on CPUs run without it. */
#include "distributed/transport.h"

#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
#define NCCL_FUNCTIONS(ROW) \
    ROW(AllReduce)          \
    ROW(Broadcast)          \
    ROW(CommDestroy)        \
    ROW(CommInitRank)       \
    ROW(GetErrorString)     \
    ROW(GetUniqueId)        \
    ROW(GroupEnd)           \
    ROW(GroupStart)
// clang-format on

typedef struct Nccl {
#define POINTER(name) __typeof__(nccl##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    NCCL_FUNCTIONS(POINTER)
#undef POINTER
    int gpu, callers_gpu;
    ncclUniqueId id;
    ncclComm_t communicator;
} Nccl;

static tn_status failure(tn_status status, const char *what, const char *why) {
    char message[TEXT_CAPACITY];
    snprintf(message, sizeof message, "%s: %s", what, why);
    return tn_fail(status, message);
}

static tn_status nccl_status(const Nccl *nccl, ncclResult_t result) {
    return result ? failure(TN_ERROR_DEVICE, "NCCL failed", nccl->GetErrorString(result)) : TN_OK;
}

static tn_status cuda_status(cudaError_t error) {
    return error ? failure(TN_ERROR_DEVICE, "CUDA failed", cudaGetErrorString(error)) : TN_OK;
}

static bool find_function(void *pointer, void *library, const char *name) {
    void *symbol = dlsym(library, name);
    memcpy(pointer, &symbol, sizeof symbol);
    return symbol;
}

static bool load(Nccl *nccl) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    bool found = library;
#define FIND(name) found = found && find_function(&nccl->name, library, "nccl" #name);
    NCCL_FUNCTIONS(FIND)
#undef FIND
    return found;
}

static tn_status prepare(tn_group *group, tn_device device) {
    if (group->nccl && group->nccl->gpu != device.index)
        return tn_fail(TN_ERROR_DEVICE, "in one group, a rank keeps to one GPU");
    if (group->nccl) return TN_OK;
    Nccl nccl = {.gpu = device.index};
    if (!load(&nccl)) return failure(TN_ERROR_UNSUPPORTED, "NCCL 2 does not load", dlerror());
    const ncclResult_t result = group->rank == 0 ? nccl.GetUniqueId(&nccl.id) : ncclSuccess;
    if (result) return nccl_status(&nccl, result);
    if (!(group->nccl = malloc(sizeof nccl))) return tn_fail(TN_ERROR_MEMORY, "out of memory");
    *group->nccl = nccl;
    return TN_OK;
}

/* Makes this rank's GPU the current one until `leave`, and connects the ranks the first time. */
static tn_status enter(tn_group *group) {
    Nccl *nccl = group->nccl;
    tn_status status = cuda_status(cudaGetDevice(&nccl->callers_gpu));
    if (status == TN_OK) status = cuda_status(cudaSetDevice(nccl->gpu));
    if (status != TN_OK || nccl->communicator) return status;
    status = mpi_status(MPI_Bcast(&nccl->id, sizeof nccl->id, MPI_BYTE, 0, group->communicator));
    if (status != TN_OK) return status;
    return nccl_status(nccl,
                       nccl->CommInitRank(&nccl->communicator, group->size, nccl->id, group->rank));
}

static tn_status leave(const Nccl *nccl, tn_status status) {
    if (status == TN_OK) status = cuda_status(cudaStreamSynchronize(cudaStreamPerThread));
    cudaSetDevice(nccl->callers_gpu);
    return status;
}

static tn_status sum(tn_group *group, char *data, int64_t count, tn_dtype dtype) {
    const Nccl *nccl = group->nccl;
    const ncclDataType_t type = dtype == TN_FLOAT32   ? ncclFloat32
                                : dtype == TN_FLOAT64 ? ncclFloat64
                                                      : ncclInt64;
    tn_status status = enter(group);
    if (status == TN_OK)
        status = nccl_status(nccl, nccl->AllReduce(data, data, (size_t)count, type, ncclSum,
                                                   nccl->communicator, cudaStreamPerThread));
    return leave(nccl, status);
}

/* ncclAllGather needs parts of equal size, so each rank broadcasts its part instead. */
static ncclResult_t broadcast_parts(const tn_group *group, char *data, const int64_t *offsets) {
    const Nccl *nccl = group->nccl;
    ncclResult_t result = nccl->GroupStart();
    if (result) return result;
    for (int rank = 0; !result && rank < group->size; rank++)
        result = nccl->Broadcast(data + offsets[rank], data + offsets[rank],
                                 (size_t)(offsets[rank + 1] - offsets[rank]), ncclUint8, rank,
                                 nccl->communicator, cudaStreamPerThread);
    const ncclResult_t ended = nccl->GroupEnd();
    return result ? result : ended;
}

static tn_status gather(tn_group *group, char *data, const int64_t *offsets) {
    tn_status status = enter(group);
    if (status == TN_OK) status = nccl_status(group->nccl, broadcast_parts(group, data, offsets));
    return leave(group->nccl, status);
}

static void disconnect(tn_group *group) {
    if (group->nccl->communicator) group->nccl->CommDestroy(group->nccl->communicator);
    free(group->nccl);
}

const Transport nccl_transport = {prepare, sum, gather, disconnect};

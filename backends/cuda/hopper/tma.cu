#include "backends/cuda/hopper/tma.cuh"

#include "backends/cuda/status.h"

#include <cuda_runtime.h>

namespace hopper {
namespace {

constexpr int MOST_DIMS = 5;

using Encoder = decltype(&cuTensorMapEncodeTiled);

// The runtime finds the driver's function, so that the module need not link the driver's library.
Encoder find_encoder() {
    void *function = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
    return reinterpret_cast<Encoder>(function);
}

// The driver wants a context, which the runtime binds to a thread only when it first needs one.
cudaError_t bind_context() {
    int device;
    const cudaError_t error = cudaGetDevice(&device);
    return error == cudaSuccess ? cudaSetDevice(device) : error;
}

CUtensorMapDataType word_type(int64_t bytes) {
    return bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
           : bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                        : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

} // namespace

tn_status make_tensor_map(CUtensorMap *map, const void *data, tn_dtype dtype,
                          std::initializer_list<MapDim> dims, bool rounds_to_tf32,
                          CUtensorMapL2promotion promotion) {
    static const Encoder encode = find_encoder();
    if (!encode) return FAIL(TN_ERROR_DEVICE, "the CUDA driver cannot make tensor maps");
    static thread_local const cudaError_t binding = bind_context();
    TRY(cuda_status(binding, "use the GPU from this thread"));

    cuuint64_t sizes[MOST_DIMS], strides[MOST_DIMS] = {};
    cuuint32_t box[MOST_DIMS], steps[MOST_DIMS], rank = 0;
    for (const MapDim &dim : dims) {
        sizes[rank] = dim.size;
        // The stride of a dim of one element is never used, but the driver checks it all the same.
        strides[rank] = dim.size == 1 ? TMA_ALIGNMENT : dim.stride * dtype_size(dtype);
        box[rank] = dim.box;
        steps[rank++] = 1;
    }
    // Fetching 256 bytes at a time slows rows that straddle the cache's lines.
    if (strides[1] % 128 != 0) promotion = CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    const CUresult result = encode(
        map, rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : word_type(dtype_size(dtype)), rank,
        const_cast<void *>(data), sizes, strides + 1, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
        CU_TENSOR_MAP_SWIZZLE_128B, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result == CUDA_SUCCESS) return TN_OK;
    return FAIL(TN_ERROR_DEVICE, "CUDA could not make a tensor map: error %d", int(result));
}

} // namespace hopper

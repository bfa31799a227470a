// A training batch norm with each channel in the registers of a thread group. Its sums are the
// portable profile's, so it serves that too.
#include "backends/cuda/native/batch_norm.cuh"
#include "backends/cuda/native/resident_row.cuh"

namespace {

// For planes that do not fill packs. It takes single elements, of the dtype that `Packs` has.
template <typename Packs>
struct Unpacked : Single {
    __device__ static tn_dtype dtype(tn_dtype given) {
        return Packs::dtype(given);
    }
};

constexpr int PACKED_VALUES = 32, SINGLE_VALUES = 16; // for each thread

struct ChannelJob {
    BatchNorm norm;
    NarrowDivider inner;
    bool is_portable;
};

template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    normalise_channel(const __grid_constant__ ChannelJob job) {
    const BatchNorm &norm = job.norm;
    const tn_dtype dtype = Access::dtype(norm.dtype);
    const int64_t channel = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const int count = int(norm.outer * norm.inner);
    ResidentRow<Access, (Access::LANES > 1 ? PACKED_VALUES : SINGLE_VALUES)> row(
        channel < norm.channels ? count : 0);
    const bool keeps_statistics = row.first == 0 && row.length > 0;
    if (keeps_statistics) prefetch_channel(norm, channel);
    const int64_t start = channel * norm.inner, between_planes = (norm.channels - 1) * norm.inner;
    const auto offset = [&](int position) {
        return (start + position + job.inner.quotient(position) * between_planes) *
               dtype_size(dtype);
    };
    wait_for_turn();
    row.load(0, [&](int position) { return Access::fetch(norm.input + offset(position), dtype); });

    Partial moments = {0, 0, count};
    moments.value = row.template sum<0>([](Value x) { return x; }) / Value(count);
    moments.second = row.template sum<1>([&](Value &x) {
        x -= moments.value;
        return x * x;
    });
    if (row.length == 0) return;
    const Value invstd =
        job.is_portable ? portable_invstd(norm, moments) : batch_invstd(&norm, moments);
    const Coefficients coefficients = coefficients_of(&norm, channel, 0, invstd);
    row.for_each_pack([&](auto &pack, int position) {
        for (Value &x : pack.lane)
            x = normalise(x, coefficients);
        char *at = norm.output + offset(position);
        Access::store(at, dtype, pack);
        if (job.is_portable) canonicalise_nans(at, dtype, pack.lane);
    });
    if (keeps_statistics) finish_channel(norm, channel, moments, job.is_portable);
}

bool packs_fit(const BatchNorm &norm) {
    return planes_fill_packs(norm) && is_aligned(norm.input) && is_aligned(norm.output);
}

int64_t threads_for_channel(const BatchNorm &norm) {
    return ceil_div(norm.outer * norm.inner, packs_fit(norm) ? PACKED_VALUES : SINGLE_VALUES);
}

template <typename Packs>
tn_status launch_channels(const Launch *launch, const BatchNorm &norm) {
    return launch_resident(
        launch, packs_fit(norm) ? normalise_channel<Packs> : normalise_channel<Unpacked<Packs>>,
        norm.channels, max_i64(threads_for_channel(norm), WARP_THREADS),
        ChannelJob{norm, NarrowDivider::by(norm.inner), launch->plan != nullptr});
}

} // namespace

bool channels_fit_registers(const Launch *, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    return norm.training && norm.dtype != TN_FLOAT64 && group_fits(threads_for_channel(norm));
}

bool registers_are_quickest(const Launch *launch, const void *problem) {
    constexpr int64_t SECTOR_BYTES = 32;
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t count = norm.outer * norm.inner, elements = count * norm.channels;
    if (launch->plan)
        return norm.inner * dtype_size(norm.dtype) >= SECTOR_BYTES || elements <= 1 << 19;
    return packs_fit(norm) && count > 4096 && elements <= 1 << 23;
}

tn_status cuda_batch_norm_in_registers(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    if (norm.dtype == TN_FLOAT32) return launch_channels<Packed<TN_FLOAT32>>(launch, norm);
    return norm.dtype == TN_FLOAT16 ? launch_channels<Packed<TN_FLOAT16>>(launch, norm)
                                    : launch_channels<Packed<TN_BFLOAT16>>(launch, norm);
}

// A training batch norm with each channel in the registers of a thread group. Its sums are the
// portable profile's, so it serves that too.
#include "backends/cuda/native/batch_norm.cuh"
#include "backends/cuda/native/resident_row.cuh"

namespace {

constexpr int FEWEST_LANES = 4; // of a pack

// Single elements need more registers for their addresses.
__host__ __device__ constexpr int values_per_thread(int64_t lanes) {
    return lanes >= FEWEST_LANES ? 32 : 16;
}

// Single elements, of a dtype that is known when the kernel is built.
template <tn_dtype DTYPE>
struct Unpacked {
    static constexpr int LANES = 1;
    using Raw = std::conditional_t<DTYPE == TN_FLOAT32, float, uint16_t>;

    __device__ static tn_dtype dtype(tn_dtype) {
        return DTYPE;
    }
    __device__ static Raw fetch(const char *at, tn_dtype) {
        return *reinterpret_cast<const Raw *>(at);
    }
    __device__ static Values<1> unpack(Raw raw) {
        return {{load_value(&raw, DTYPE)}};
    }
    __device__ static Raw pack(const Values<1> &values) {
        Raw raw;
        store_value(&raw, DTYPE, values.lane[0]);
        return raw;
    }
};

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
    ResidentRow<Access, values_per_thread(Access::LANES)> row(channel < norm.channels ? count : 0);
    const bool keeps_statistics = row.first == 0 && row.length > 0;
    if (keeps_statistics) prefetch_channel(norm, channel);
    // Offsets of 32 bits are kept for the stores. Packs have no registers to spare for that.
    using Offset = std::conditional_t<Access::LANES == 1, unsigned, int64_t>;
    const Offset start = Offset(channel * norm.inner),
                 between_planes = Offset((norm.channels - 1) * norm.inner);
    const auto offset = [&](int position) {
        return (start + position + job.inner.quotient(position) * between_planes) *
               Offset(dtype_size(dtype));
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
        if constexpr (Access::LANES == 1) {
            store_canonical(at, dtype, pack.lane[0]);
        } else {
            Access::store(at, dtype, pack);
            if (job.is_portable) canonicalise_nans(at, dtype, pack.lane);
        }
    });
    if (keeps_statistics) finish_channel(norm, channel, moments, job.is_portable);
}

// How many elements a pack can have, given the planes and the addresses.
int64_t lanes_of(const BatchNorm &norm) {
    const int64_t size = dtype_size(norm.dtype);
    return common_word(norm.input, norm.output, norm.inner * size) / size;
}

int64_t threads_for_channel(const BatchNorm &norm) {
    return max_i64(ceil_div(norm.outer * norm.inner, values_per_thread(lanes_of(norm))),
                   WARP_THREADS);
}

template <tn_dtype DTYPE>
tn_status launch_channels(const Launch *launch, const BatchNorm &norm) {
    const int64_t lanes = lanes_of(norm);
    const auto kernel = lanes > FEWEST_LANES    ? normalise_channel<Packed<DTYPE>>
                        : lanes == FEWEST_LANES ? normalise_channel<Packed<DTYPE, FEWEST_LANES>>
                                                : normalise_channel<Unpacked<DTYPE>>;
    return launch_resident(
        launch, kernel, norm.channels, threads_for_channel(norm),
        ChannelJob{norm, NarrowDivider::by(norm.inner), launch->plan != nullptr});
}

} // namespace

bool channels_fit_registers(const Launch *, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t bytes = norm.outer * norm.channels * norm.inner * dtype_size(norm.dtype);
    return norm.training && norm.dtype != TN_FLOAT64 && bytes <= UINT32_MAX &&
           group_fits(threads_for_channel(norm));
}

// The portable profile's other way reads the input three times, in at least four kernels. Natively,
// this one wins where all the channels are in registers at once, and are too long for
// batch_norm_small to spread more thinly.
bool registers_are_quickest(const Launch *launch, const void *problem) {
    constexpr int64_t SECTOR_BYTES = 32, FEW_ELEMENTS = 1 << 19, SHORT_CHANNEL = 4096;
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    const int64_t count = norm.outer * norm.inner;
    const bool fills_sectors = norm.inner * dtype_size(norm.dtype) >= SECTOR_BYTES;
    if (launch->plan) return fills_sectors || count * norm.channels <= FEW_ELEMENTS;
    return fills_sectors && lanes_of(norm) >= FEWEST_LANES && count > SHORT_CHANNEL &&
           threads_for_channel(norm) * norm.channels <=
               launch->hardware->processors * MOST_GROUP_THREADS;
}

tn_status cuda_batch_norm_in_registers(Launch *launch, const void *problem) {
    const BatchNorm &norm = *static_cast<const BatchNorm *>(problem);
    return (norm.dtype == TN_FLOAT32   ? launch_channels<TN_FLOAT32>
            : norm.dtype == TN_FLOAT16 ? launch_channels<TN_FLOAT16>
                                       : launch_channels<TN_BFLOAT16>)(launch, norm);
}

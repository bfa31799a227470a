// The portable profile's sums, means and variances of dense rows that fit a block's registers. Even
// a variance reads its row only once.
#include "backends/cuda/native/resident_row.cuh"
#include "backends/cuda/replay/reduce_pairwise.cuh"

namespace {

constexpr int VALUES_PER_THREAD = 32, SHORTEST_ROW = 256;

struct RowSumJob {
    const char *input;
    int64_t rows;
    int length;
    Indexer<1> starts;
    bool takes_moments;
    Finish finish;
};

template <typename Access>
__global__ void __launch_bounds__(MOST_GROUP_THREADS)
    sum_row(const __grid_constant__ RowSumJob job) {
    const int64_t index = int64_t(blockIdx.x) * blockDim.y + threadIdx.y;
    const char *start = job.input + job.starts.at(index).of[0];
    ResidentRow<Access, VALUES_PER_THREAD> row(index < job.rows ? job.length : 0);
    wait_for_turn();
    row.load(0, [&](int position) {
        return Access::fetch(start + position * (PACK_BYTES / Access::LANES), TN_NO_DTYPE);
    });
    Value total = row.template sum<0>([](Value x) { return x; });
    if (job.takes_moments) {
        const Value mean = total / Value(job.length);
        total = row.template sum<1>([&](Value x) { return (x - mean) * (x - mean); });
    }
    if (row.first == 0 && row.length > 0) job.finish.store(index, total);
}

} // namespace

bool summed_rows_can_reside(const void *problem) {
    const Reduction &reduction = *static_cast<const Reduction *>(problem);
    const Operand &input = reduction.reduced.operands[0];
    const int64_t length = reduction.reduced.count, size = dtype_size(input.dtype);
    bool fits = reduction.formula.term == TERM_ITSELF && reduction.reduced.rank == 1 &&
                length >= SHORTEST_ROW && length <= MOST_GROUP_THREADS * VALUES_PER_THREAD &&
                (input.dtype == TN_FLOAT32 || is_16_bit_float(input.dtype)) &&
                input.strides[0] == size && length * size % PACK_BYTES == 0 &&
                is_aligned(input.data);
    for (int dim = 0; dim < reduction.kept.rank; dim++)
        fits &= reduction.kept.operands[1].strides[dim] % PACK_BYTES == 0;
    return fits;
}

tn_status cuda_sum_resident(Launch *launch, const void *problem) {
    const Reduction &reduction = *static_cast<const Reduction *>(problem);
    const Operand &input = reduction.reduced.operands[0];
    const RowSumJob job = {input.data,
                           reduction.kept.count,
                           int(reduction.reduced.count),
                           indexer_of(elements_of(reduction.kept, 1)),
                           reduction.formula.reduce_op == REDUCE_MOMENTS,
                           finish_of(reduction)};
    const auto kernel = input.dtype == TN_FLOAT32   ? sum_row<Packed<TN_FLOAT32>>
                        : input.dtype == TN_FLOAT16 ? sum_row<Packed<TN_FLOAT16>>
                                                    : sum_row<Packed<TN_BFLOAT16>>;
    return launch_resident(launch, kernel, job.rows, ceil_div(job.length, VALUES_PER_THREAD), job);
}

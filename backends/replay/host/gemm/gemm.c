/* GEMMs and convolutions that follow a plan. Each split-K slice is a packed GEMM of its own, whose
 * operands are read through a view that gathers the slice and pads it with zeros. */
#include "backends/cpu/gemm/operands.h"
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gemm/micro_kernels.h"
#include "ops/conv/problem.h"

/* A slice takes `stretch` values of k out of every `period`, from `begin` up to `end`. If it
 * processes a partial tile first, `gap` zeros follow its first `lead` elements. */
typedef struct SplitKSlice {
    int64_t begin, end, stretch, period;
    int64_t lead, gap;
    int64_t k_count;
} SplitKSlice;

static SplitKSlice slice_of(const GemmPlan *plan, int64_t k, int64_t index) {
    const int64_t stretch = plan->interleave
                                ? plan->interleave
                                : round_up(ceil_div(k, plan->split_k), plan->split_multiple);
    SplitKSlice slice = {index * stretch, k, stretch, .period = stretch * plan->split_k};
    const int64_t span = max_i64(k - slice.begin, 0);
    const int64_t length = span / slice.period * stretch + min_i64(span % slice.period, stretch);
    slice.lead = plan->short_tile ? length % plan->short_tile : 0;
    slice.gap = slice.lead ? plan->short_tile - slice.lead : 0;
    slice.k_count = round_up(length + slice.gap, max_i64(plan->tensor_core.block, 1));
    return slice;
}

/* Maps the slice's `k` to the whole GEMM's, or to -1 for padding. Shortens `count` to the elements
 * that follow it there without a break. */
static int64_t locate(const SplitKSlice *slice, int64_t k, int64_t *count) {
    const int64_t gap_end = slice->lead + slice->gap;
    if (k < gap_end) *count = min_i64(*count, (k < slice->lead ? slice->lead : gap_end) - k);
    if (k >= slice->lead && k < gap_end) return -1;
    if (k >= gap_end) k -= slice->gap;
    const int64_t whole = slice->begin + k / slice->stretch * slice->period + k % slice->stretch;
    if (whole >= slice->end) return -1;
    *count = min_i64(*count, min_i64(slice->stretch - k % slice->stretch, slice->end - whole));
    return whole;
}

typedef struct SplitKWork {
    const PackedGemm *whole;
    const GemmPlan *plan;
    tn_dtype dtype, output_dtype;
    tn_dtype b_dtype; /* if it is not `dtype` */
    SplitKSlice slice;
    bool is_first, is_last;
    Value *totals;       /* of the slices so far */
    const Gemm *started; /* whose addend the sums start from */
} SplitKWork;

typedef struct SliceView {
    const SplitKWork *work;
    const GemmOperand *source;
} SliceView;

static void narrow_to_tf32(const SplitKWork *work, Value *to, const Value *from, int64_t count) {
    if (work->dtype != TN_FLOAT32 || work->plan->tf32 == TF32_OFF)
        memmove(to, from, (size_t)count * sizeof(Value));
    else if (work->plan->tf32 == TF32_NEAREST)
        for (int64_t i = 0; i < count; i++)
            to[i] = (Value)round_to_tf32((float)from[i]);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = (Value)truncate_to_tf32((float)from[i]);
}

static const Value *read_slice(const void *operand, Value *buffer, int64_t batch, int64_t line,
                               int64_t k, int64_t count) {
    const SliceView *view = operand;
    const GemmOperand *source = view->source;
    for (int64_t done = 0, length; done < count; done += length) {
        int64_t along = length = count - done;
        const int64_t whole = locate(&view->work->slice, k + done, &along);
        if (source->reads_along) length = along;
        if (whole < 0)
            memset(buffer + done, 0, (size_t)length * sizeof(Value));
        else
            narrow_to_tf32(view->work, buffer + done,
                           source->read(source->operand, buffer + done, batch, line, whole, length),
                           length);
    }
    return buffer;
}

static void start_sums(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const Gemm *gemm = ((const SplitKWork *)problem)->started;
    for (int64_t i = 0; i < count; i++)
        sums[i] = addend_at(gemm, start.batch, start.row, start.column + i);
}

static void round_run(tn_dtype dtype, Value *values, int64_t count) {
    for (int64_t i = 0; dtype != VALUE_DTYPE && i < count; i++)
        values[i] = round_as(dtype, values[i]);
}

static void finish_slice(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const SplitKWork *work = problem;
    const PackedGemm *whole = work->whole;
    if (work->totals) {
        Value *totals =
            work->totals + (start.batch * whole->m + start.row) * whole->n + start.column;
        if (work->plan->rounded_partial_sums) round_run(work->output_dtype, sums, count);
        for (int64_t i = 0; !work->is_first && i < count; i++)
            sums[i] += totals[i];
        round_run(work->plan->accumulator, sums, count);
        memcpy(totals, sums, (size_t)count * sizeof(Value));
    }
    if (!work->is_last) return;
    if (work->plan->rounded_before_bias) round_run(work->output_dtype, sums, count);
    whole->finish(whole->problem, start, sums, count);
}

/* Whether the plan's slices are exactly the blocks of K that a packed GEMM takes anyway. */
static bool is_plain_chains(const GemmPlan *plan, const SplitKWork *work) {
    _Static_assert((int)CHAIN == (int)K_BLOCK, "a packed GEMM adds its sums once for each K_BLOCK");
    const bool are_chains =
        plan->split_multiple == CHAIN &&
        (plan->split_k == MOST_SPLITS || (int64_t)plan->split_k * CHAIN >= work->whole->k);
    return are_chains && !plan->interleave && !plan->short_tile && !plan->tensor_core.block &&
           plan->tf32 == TF32_OFF && plan->fma & FUSES_SUMS && plan->accumulator == VALUE_DTYPE &&
           !plan->rounded_partial_sums && !plan->rounded_before_bias && !work->started;
}

static tn_status multiply_plain_chains(Launch *launch, const PackedGemm *matmul) {
#if VECTOR_FUSES
    return multiply_natively(launch, matmul);
#else
    return multiply_packed(launch, matmul, (MicroKernel){.multiply = multiply_in_new_chain},
                           &(GemmWorkspace){0});
#endif
}

static tn_status multiply_slices(Launch *launch, SplitKWork work) {
    const PackedGemm *whole = work.whole;
    const GemmPlan *plan = launch->plan;
    if (is_plain_chains(plan, &work)) return multiply_plain_chains(launch, whole);
    MicroKernel kernel = {multiply_in_chain, plan, work.dtype,
                          .b_dtype = work.b_dtype ? work.b_dtype : work.dtype};
#ifdef VALUE_FLOAT32
    const bool fits_core =
        dtype_size(work.dtype) <= 2 || (work.dtype == TN_FLOAT32 && plan->tf32 != TF32_OFF);

    if (plan->tensor_core.block && fits_core && plan->accumulator == TN_FLOAT32)
        kernel.multiply = multiply_in_blocks;
#endif
    const int64_t slices =
        min_i64(plan->split_k, ceil_div(whole->k, slice_of(plan, whole->k, 0).stretch));
    void *totals = NULL;
    if (slices > 1)
        TRY(launch->scratch(launch, &totals,
                            whole->batch * whole->m * whole->n * (int64_t)sizeof(Value)));
    GemmWorkspace workspace = {0};
    work.plan = plan;
    work.totals = totals;
    const SliceView a = {&work, &whole->a}, b = {&work, &whole->b};
    for (int64_t i = 0; i < slices; i++) {
        work.slice = slice_of(plan, whole->k, i);
        work.is_first = i == 0;
        work.is_last = i + 1 == slices;
        TRY(multiply_packed(launch,
                            &(PackedGemm){whole->batch,
                                          whole->m,
                                          whole->n,
                                          work.slice.k_count,
                                          {read_slice, &a, whole->a.reads_along},
                                          {read_slice, &b, whole->b.reads_along},
                                          finish_slice,
                                          &work,
                                          work.started && i == 0 ? start_sums : NULL},
                            kernel, &workspace));
    }
    if (plan->tf32 != TF32_OFF && work.dtype == TN_FLOAT32)
        launch->math = "tf32";
    else if (kernel.multiply != multiply_in_chain)
        launch->math =
            plan->rounded_partial_sums && slices > 1 ? "tensor_core_reduced" : "tensor_core";
    return TN_OK;
}

tn_status multiply_as_planned(Launch *launch, const PackedGemm *matmul, tn_dtype a_dtype,
                              tn_dtype b_dtype, tn_dtype output_dtype) {
    return multiply_slices(launch, (SplitKWork){matmul, .dtype = a_dtype, .b_dtype = b_dtype,
                                                .output_dtype = output_dtype});
}

/* For `mma` the sums start from the addend, so `gemm` has none and `started` is the original. */
typedef struct PlannedGemm {
    Gemm gemm;
    const Gemm *started;
} PlannedGemm;

static tn_status multiply_gemm(Launch *launch, const PackedGemm *matmul) {
    const PlannedGemm *planned = matmul->problem;
    return multiply_slices(launch, (SplitKWork){matmul, .dtype = planned->gemm.a.dtype,
                                                .output_dtype = planned->gemm.output_dtype,
                                                .started = planned->started});
}

tn_status host_gemm(Launch *launch, const void *problem) {
    const Gemm *gemm = problem;
    TRY(require_one_input_dtype(gemm, "a planned matmul"));
    PlannedGemm planned = {*gemm, gemm->is_mma ? gemm : NULL};
    planned.gemm.is_mma = false;
    if (gemm->is_mma) planned.gemm.addend.data = NULL;
    return multiply_matrices(launch, &planned.gemm, multiply_gemm);
}

static tn_status multiply_conv(Launch *launch, const PackedGemm *matmul) {
    const Conv *conv = matmul->problem;
    return multiply_as_planned(launch, matmul, conv->dtype, conv->dtype, conv->dtype);
}

tn_status host_conv(Launch *launch, const void *problem) {
    return convolve(launch, problem, multiply_conv);
}

/* Folds in ORDER_PAIRWISE. Any aligned stretch whose length is a power of two is a subtree, so the
 * work can be cut wherever it suits this machine. Missing elements count as zeros. */
#include "backends/cpu/vector.h"
#include "backends/replay/element_value.h"
#include "backends/replay/fold_steps.h"
#include "backends/replay/host/executor.h"
#include "runtime/parallel.h"

enum { RADIX = 8, SQUARE = RADIX * RADIX, MOST_LEVELS = 64, SHORTEST_ALONG = 16 };

/* A task sums a chunk of the elements, for a strip of outputs. */
typedef struct Job {
    const Folding *folding;
    int part;
    bool reads_across;
    int64_t count, outputs;
    int64_t width, strips_per_run; /* a run of outputs has one stride */
    int64_t chunk, chunks;
    Value *subtrees; /* [chunks][outputs] */
    Value *stacks;
    int64_t stack_size;
} Job;

/* Subtrees of one size come in order, and merge as the digits of a binary counter carry. A level of
 * the stack is `width` sums. */
SPECIALISED void push(Value *restrict stack, Value *restrict sums, int64_t index, int64_t width) {
    for (; index & 1; index /= 2, stack += width)
        for (int64_t i = 0; i < width; i++)
            sums[i] += stack[i];
    memcpy(stack, sums, (size_t)width * sizeof(Value));
}

SPECIALISED void collapse(Value *restrict sums, const Value *restrict stack, int64_t pushed,
                          int64_t width) {
    memset(sums, 0, (size_t)width * sizeof(Value));
    for (; pushed; pushed /= 2, stack += width)
        for (int64_t i = 0; pushed & 1 && i < width; i++)
            sums[i] += stack[i];
}

SPECIALISED Value sum_of_eight(const Value *x, int64_t stride) {
    return ((x[0] + x[stride]) + (x[2 * stride] + x[3 * stride])) +
           ((x[4 * stride] + x[5 * stride]) + (x[6 * stride] + x[7 * stride]));
}

#if defined(__AVX2__) && defined(VALUE_FLOAT32)
/* Of four vectors: the sums of their lower halves, and of their upper ones. */
static __m256 sum_halves(const float *x) {
    return _mm256_hadd_ps(_mm256_hadd_ps(_mm256_loadu_ps(x), _mm256_loadu_ps(x + 8)),
                          _mm256_hadd_ps(_mm256_loadu_ps(x + 16), _mm256_loadu_ps(x + 24)));
}
#endif

/* `sums` may be `x`. */
SPECIALISED void add_eights(Value *sums, const Value *x, int64_t count) {
#if defined(__AVX2__) && defined(VALUE_FLOAT32)
    for (; count >= SQUARE; count -= SQUARE, x += SQUARE, sums += RADIX) {
        const __m256 a = sum_halves(x), b = sum_halves(x + SQUARE / 2);
        _mm256_storeu_ps(sums,
                         _mm256_permute2f128_ps(a, b, 0x20) + _mm256_permute2f128_ps(a, b, 0x31));
    }
#endif
    for (; count >= RADIX; count -= RADIX, x += RADIX)
        *sums++ = sum_of_eight(x, 1);
    if (count == 0) return;
    Value rest[RADIX];
#pragma GCC unroll 8
    for (int i = 0; i < RADIX; i++)
        rest[i] = i < count ? x[i] : 0;
    *sums = sum_of_eight(rest, 1);
}

static Value sum_run(const Value *x, int64_t count) {
    Value sums[RUN / RADIX];
    for (; count > 1; count = ceil_div(count, RADIX), x = sums)
        add_eights(sums, x, count);
    return x[0];
}

/* Of a pair of sums, the first is of the gradient alone. */
static bool is_dot(const Job *job) {
    return job->folding->rule.step == STEP_PAIR && job->part == 1;
}
static const char *source_of(const Job *job) {
    return job->folding->rule.step == STEP_PAIR && job->part == 0 ? job->folding->gradient
                                                                  : job->folding->input.data;
}
static bool has_terms(const Job *job) {
    return is_dot(job) || job->folding->rule.step == STEP_SQUARES ||
           job->folding->term != TERM_ITSELF;
}

/* `terms` may be `x`. The centres are `step` apart. */
SPECIALISED void make_terms(const Job *job, Value *terms, const Value *x, const Value *dy,
                            const Value *centres, int step, int64_t count) {
    const Folding *folding = job->folding;
    if (is_dot(job)) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = dy[i] * (x[i] - centres[i * step]);
    } else if (folding->rule.step == STEP_SQUARES) {
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = (x[i] - centres[i * step]) * (x[i] - centres[i * step]);
    } else {
        const Term term = folding->term;
        INDEPENDENT_ITERATIONS
        for (int64_t i = 0; i < count; i++)
            terms[i] = term == TERM_SQUARE      ? x[i] * x[i]
                       : term == TERM_MAGNITUDE ? fabs(x[i])
                                                : (Value)(x[i] != 0);
    }
}

static Value sum_along(const Job *job, int64_t offset, Value centre, int64_t begin, int64_t end) {
    const Folding *folding = job->folding;
    Value stack[MOST_LEVELS], sum;
    int64_t pushed = 0;
    for (int64_t at = begin; at < end; at += RUN) {
        const int64_t count = min_i64(RUN, end - at);
        RunBuffer terms, gradients;
        const Value *x =
            read_elements(terms.values, &folding->input, source_of(job) + offset, at, count);
        const Value *dy = is_dot(job) ? read_elements(gradients.values, &folding->input,
                                                      folding->gradient + offset, at, count)
                                      : x;
        if (has_terms(job)) make_terms(job, terms.values, x, dy, &centre, 0, count);
        sum = sum_run(has_terms(job) ? terms.values : x, count);
        push(stack, &sum, pushed++, 1);
    }
    collapse(&sum, stack, pushed, 1);
    return sum;
}

/* Up to RADIX rows of the strip, which lie `*pitch` apart in the result. */
static const Value *read_rows(const Job *job, Value *buffer, int64_t *pitch, const char *data,
                              int64_t position, int64_t rows, int64_t width) {
    const Elements *input = &job->folding->input;
    const int64_t stride = job->folding->starts.strides[0];
    const bool are_evenly_spaced = input->rank == 1 && rows == RADIX;
    *pitch = width;
    if (are_evenly_spaced && input->strides[0] == width * stride)
        return read_run(buffer, data + position * input->strides[0], input->dtype, stride,
                        rows * width);
    if (are_evenly_spaced && input->dtype == VALUE_DTYPE && stride == sizeof(Value)) {
        *pitch = input->strides[0] / stride;
        return (const Value *)data + position * *pitch;
    }
    for (int64_t row = 0; row < rows; row++) {
        Value *to = buffer + row * width;
        const Value *x =
            read_run(to, data + element_offset(input, position + row), input->dtype, stride, width);
        if (x != to) memcpy(to, x, (size_t)width * sizeof(Value));
    }
    return buffer;
}

static void sum_across(const Job *job, Value *restrict sums, Value *stack, int64_t offset,
                       const Value *centres, int64_t width, int64_t begin, int64_t end) {
    Value *terms = stack + job->stack_size - 2L * RADIX * job->width,
          *gradients = terms + RADIX * job->width;
    int64_t pushed = 0, pitch;
    for (int64_t at = begin; at < end; at += RADIX) {
        const int64_t rows = min_i64(RADIX, end - at);
        const Value *x = read_rows(job, terms, &pitch, source_of(job) + offset, at, rows, width);
        const Value *dy = is_dot(job) ? read_rows(job, gradients, &pitch,
                                                  job->folding->gradient + offset, at, rows, width)
                                      : x;
        if (has_terms(job)) {
            for (int64_t row = 0; row < rows; row++)
                make_terms(job, terms + row * width, x + row * pitch, dy + row * pitch, centres, 1,
                           width);
            x = terms, pitch = width;
        }
        if (rows < RADIX)
            memset(terms + rows * width, 0, (size_t)((RADIX - rows) * width) * sizeof(Value));
        for (int64_t i = 0; i < width; i++)
            sums[i] = sum_of_eight(x + i, pitch);
        push(stack, sums, pushed++, width);
    }
    collapse(sums, stack, pushed, width);
}

static void store_sums(const Job *job, int64_t first, const Value *sums, int64_t width) {
    const tn_dtype dtype = job->folding->result_dtype;
    write_run(job->folding->results[job->part] + first * dtype_size(dtype), dtype,
              dtype_size(dtype), sums, width);
}

static void sum_chunk(const void *context, int64_t task, int worker) {
    const Job *job = context;
    const Folding *folding = job->folding;
    const int64_t strip = task / job->chunks, chunk = task % job->chunks,
                  run = folding->starts.sizes[0];
    const int64_t in_run = strip % job->strips_per_run * job->width;
    const int64_t first = strip / job->strips_per_run * run + in_run,
                  width = min_i64(job->width, run - in_run);
    const int64_t offset = element_offset(&folding->starts, first);
    const int64_t begin = chunk * job->chunk, end = min_i64(begin + job->chunk, job->count);
    RunBuffer buffer, sums;
    const Value *centres =
        read_elements(buffer.values, &folding->centres, folding->centres.data, first, width);
    if (job->reads_across)
        sum_across(job, sums.values, job->stacks + worker * job->stack_size, offset, centres, width,
                   begin, end);
    for (int64_t i = 0; !job->reads_across && i < width; i++)
        sums.values[i] =
            sum_along(job, offset + i * folding->starts.strides[0], centres[i], begin, end);
    if (job->chunks == 1)
        store_sums(job, first, sums.values, width);
    else
        memcpy(job->subtrees + chunk * job->outputs + first, sums.values,
               (size_t)width * sizeof(Value));
}

/* There are chunks only where the outputs are few. */
static void join_chunks(const Job *job) {
    for (int64_t output = 0; output < job->outputs; output++) {
        Value stack[MOST_LEVELS], sum;
        for (int64_t chunk = 0; chunk < job->chunks; chunk++)
            push(stack, job->subtrees + chunk * job->outputs + output, chunk, 1);
        collapse(&sum, stack, job->chunks, 1);
        store_sums(job, output, &sum, 1);
    }
}

static tn_status fold_sums(Launch *launch, Job job, int threads) {
    const Elements *starts = &job.folding->starts;
    job.reads_across = job.outputs > 1 && (job.count < SHORTEST_ALONG ||
                                           starts->strides[0] < job.folding->input.strides[0]);
    job.width =
        min_i64(job.reads_across ? RUN : clamp_i64(GRAIN / job.count, 1, RUN), starts->sizes[0]);
    job.strips_per_run = ceil_div(starts->sizes[0], job.width);
    const int64_t strips = job.outputs / starts->sizes[0] * job.strips_per_run;
    job.chunk = power_of_two_above(job.count);
    while (threads > 1 && strips * ceil_div(job.count, job.chunk) < 8L * threads &&
           job.chunk * job.width > GRAIN)
        job.chunk /= 2;
    job.chunks = ceil_div(job.count, job.chunk);

    void *memory;
    job.stack_size = job.reads_across
                         ? round_up((ceil_log2(job.chunk) + 1 + 2L * RADIX) * job.width, CACHE_LINE)
                         : 0;
    const int64_t subtrees = job.chunks > 1 ? job.chunks * job.outputs : 1;
    TRY(launch->scratch(launch, &memory,
                        (threads * job.stack_size + subtrees) * (int64_t)sizeof(Value)));
    job.stacks = memory;
    job.subtrees = job.stacks + threads * job.stack_size;
    for (; job.part < job.folding->rule.parts; job.part++) {
        parallel_for(threads, strips * job.chunks, sum_chunk, &job);
        if (job.chunks > 1) join_chunks(&job);
    }
    return TN_OK;
}

/* Any rule, an element at a time. */
static void fold_output(const void *problem, int64_t output, int worker) {
    (void)worker;
    const Folding *folding = problem;
    const Manner manner = manner_of(folding, folding->fused);
    const int64_t count = element_count(&folding->input),
                  start = element_offset(&folding->starts, output);
    const Value centre = element_at(&folding->centres, output);
    Slot stack[MOST_LEVELS], slot = empty_slot(folding);
    for (int64_t i = 0; i < count; i++) {
        const int64_t offset = start + element_offset(&folding->input, i);
        slot = take_element(folding, manner, empty_slot(folding), offset, centre);
        int level = 0;
        for (; i >> level & 1; level++)
            slot = fold_blend(folding->rule.blend, manner, stack[level], slot);
        stack[level] = slot;
    }
    for (int64_t higher = count & (count - 1); higher; higher &= higher - 1)
        slot =
            fold_blend(folding->rule.blend, manner, stack[__builtin_ctzll((uint64_t)higher)], slot);
    const Value parts[MAX_PARTS] = {slot.first, slot.second, slot.count};
    for (int part = 0; part < MAX_PARTS && part < folding->rule.parts; part++)
        store_value(folding->results[part] + output * dtype_size(folding->result_dtype),
                    folding->result_dtype, parts[part] + 0);
}

tn_status fold_pairwise(Launch *launch, const void *problem) {
    const Folding *folding = problem;
    const Job job = {folding, .count = element_count(&folding->input),
                     .outputs = element_count(&folding->starts)};
    const int threads = job.outputs * job.count > GRAIN ? launch->threads : 1;
    const Manner manner = manner_of(folding, folding->fused);
    const bool adds = folding->rule.blend == BLEND_SUM || folding->rule.blend == BLEND_PAIR;
    if (adds && !manner.narrowing && !manner.accumulator && folding->term != TERM_POWER)
        return fold_sums(launch, job, threads);
    parallel_for(threads, job.outputs, fold_output, folding);
    return TN_OK;
}

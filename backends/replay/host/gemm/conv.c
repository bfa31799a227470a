/* Convolutions that follow a plan. They are the CPU's implicit GEMMs, with the terms moved along K
 * into the plan's order: the filters once, and the patches as they are read. */
#include "backends/replay/host/executor.h"
#include "backends/replay/host/gemm/micro_kernels.h"
#include "ops/conv/terms.h"
#include "runtime/parallel.h"

#include <float.h>

typedef struct OrderedTerms {
    GemmOperand patches, filters; /* in the memory format's order */
    int64_t stored_count, count;
    int64_t *terms;  /* from list_terms */
    int64_t *places; /* their inverse */
    int64_t filters_in_group;
    Value *ordered_filters; /* [group][filter][count] */
} OrderedTerms;

static const Value *read_ordered_patches(const void *operand, Value *buffer, int64_t group,
                                         int64_t line, int64_t k, int64_t count) {
    const OrderedTerms *ordered = operand;
    const GemmOperand *patches = &ordered->patches;
    const int64_t *terms = ordered->terms + k;
    for (int64_t done = 0, length; done < count; done += length) {
        const int64_t term = terms[done], step = term != ZERO_TERM;
        length = patches->reads_along ? 1 : count;
        while (done + length < count && terms[done + length] == term + length * step)
            length++;
        if (term == ZERO_TERM) {
            memset(buffer + done, 0, (size_t)length * sizeof(Value));
            continue;
        }
        const Value *run =
            patches->read(patches->operand, buffer + done, group, line, term, length);
        if (run != buffer + done) memcpy(buffer + done, run, (size_t)length * sizeof(Value));
    }
    return buffer;
}

static void order_filter(const void *job, int64_t filter, int worker) {
    (void)worker;
    const OrderedTerms *ordered = job;
    Value *values = ordered->ordered_filters + filter * ordered->count;
    memset(values, 0, (size_t)ordered->count * sizeof(Value));
    for (int64_t first = 0; first < ordered->stored_count; first += RUN) {
        RunBuffer buffer;
        const int64_t count = min_i64(RUN, ordered->stored_count - first);
        const Value *run = ordered->filters.read(ordered->filters.operand, buffer.values,
                                                 filter / ordered->filters_in_group,
                                                 filter % ordered->filters_in_group, first, count);
        for (int64_t i = 0; i < count; i++)
            values[ordered->places[first + i]] = run[i];
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is GemmOperand's
static const Value *read_ordered_filters(const void *operand, Value *buffer, int64_t group,
                                         int64_t line, int64_t k, int64_t count) {
    (void)buffer, (void)count;
    const OrderedTerms *ordered = operand;
    return ordered->ordered_filters + (group * ordered->filters_in_group + line) * ordered->count +
           k;
}

/* Points the GEMM's operands at `ordered`. */
static tn_status order_terms(Launch *launch, PackedGemm *matmul, OrderedTerms *ordered) {
    const Conv *conv = matmul->problem;
    GemmOperand *patches = conv->channels_last ? &matmul->a : &matmul->b,
                *filters = conv->channels_last ? &matmul->b : &matmul->a;
    const int64_t room = most_terms(launch->plan, conv), filter_count = conv_target(conv)->channels;
    void *indices, *values;
    TRY(launch->scratch(launch, &indices, (matmul->k + room) * (int64_t)sizeof(int64_t)));
    *ordered = (OrderedTerms){*patches,          *filters,
                              matmul->k,         .terms = (int64_t *)indices + matmul->k,
                              .places = indices, .filters_in_group = filter_count / conv->groups};
    ordered->count = list_terms(ordered->terms, launch->plan, conv);
    for (int64_t k = 0; k < ordered->count; k++)
        if (ordered->terms[k] != ZERO_TERM) ordered->places[ordered->terms[k]] = k;

    TRY(launch->scratch(launch, &values, filter_count * ordered->count * (int64_t)sizeof(Value)));
    ordered->ordered_filters = values;
    parallel_for(launch->threads, filter_count, order_filter, ordered);
    *patches = (GemmOperand){read_ordered_patches, ordered, patches->reads_along};
    *filters = (GemmOperand){read_ordered_filters, ordered, true};
    matmul->k = ordered->count;
    return TN_OK;
}

/* Where the sums start from the bias, `conv` has none left to add. */
typedef struct PlannedConv {
    Conv conv;
    const char *first_bias;
    const ConvPlan *plan;
    const PackedGemm *stored;
} PlannedConv;

static void start_from_bias(const void *problem, GemmPosition start, Value *sums, int64_t count) {
    const PlannedConv *planned = problem;
    const Conv *conv = &planned->conv;
    const int64_t size = dtype_size(conv->dtype),
                  channel = start.batch * (conv_target(conv)->channels / conv->groups) +
                            (conv->channels_last ? start.column : start.row);
    copy_run(sums, planned->first_bias + channel * size, conv->dtype,
             conv->channels_last ? size : 0, count);
}

static Value through_epilogue(Epilogue epilogue, tn_dtype dtype, Value sum) {
    switch (epilogue) {
    case EPILOGUE_PLAIN: break;
    case EPILOGUE_ADDS_ZERO: return sum == 0 ? 0 : sum;
    case EPILOGUE_FLUSHES: return fabs(sum) < (Value)FLT_MIN ? 0 : sum;
    case EPILOGUE_ZEROES_MINUS_INFINITY: return round_as(dtype, sum) == -(Value)INFINITY ? 0 : sum;
    }
    return sum;
}

static void finish_with_epilogue(const void *problem, GemmPosition start, Value *sums,
                                 int64_t count) {
    const PlannedConv *planned = problem;
    const tn_dtype dtype = planned->conv.dtype;
    for (int64_t i = 0; i < count; i++)
        sums[i] = through_epilogue(planned->plan->epilogue, dtype, sums[i]);
    const bool rounds = planned->conv.bias && planned->plan->gemm.bias == BIAS_AFTER_ROUNDING;
    for (int64_t i = 0; rounds && i < count; i++)
        sums[i] = round_as(dtype, sums[i]);
    planned->stored->finish(problem, start, sums, count);
}

static tn_status multiply_conv(Launch *launch, const PackedGemm *stored) {
    PlannedConv planned = *(const PlannedConv *)stored->problem;
    const Conv *conv = &planned.conv;
    PackedGemm matmul = *stored;
    planned.stored = stored;
    matmul.problem = &planned;
    OrderedTerms ordered;
    if (!takes_terms_as_stored(launch->plan, conv)) TRY(order_terms(launch, &matmul, &ordered));
    if (planned.first_bias) matmul.start = start_from_bias;
    if (planned.plan->epilogue != EPILOGUE_PLAIN) matmul.finish = finish_with_epilogue;
    return multiply_as_planned(launch, &matmul, conv->dtype, conv->dtype, conv->dtype);
}

tn_status host_conv(Launch *launch, const void *problem) {
    const ConvPlan *plan = launch->plan;
    PlannedConv planned = {*(const Conv *)problem, .plan = plan};
    if (plan->gemm.bias == BIAS_FIRST) {
        planned.first_bias = planned.conv.bias;
        planned.conv.bias = NULL;
    }
    /* The epilogue comes before the rounding, so it takes that over from the GEMM. */
    ConvPlan inner = *plan;
    if (plan->epilogue != EPILOGUE_PLAIN) inner.gemm.bias = BIAS_BEFORE_ROUNDING;
    launch->plan = &inner;
    const tn_status status = convolve(launch, &planned.conv, multiply_conv);
    launch->plan = plan;
    return status;
}

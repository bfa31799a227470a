/* One element of a scatter's output from the terms that land on it, for every backend. */
#pragma once

#include "dispatch/kernel.h"
#include "ops/index/addressing.h"
#include "ops/index/plan.h"
#include "ops/value.h"

#include <float.h>

static inline ScatterPlan scatter_plan_of(const Launch *launch) {
    if (launch->plan) return *(const ScatterPlan *)launch->plan;
    ScatterPlan native;
    memset(&native, 0, sizeof native);
    native.accumulator = VALUE_DTYPE;
    native.fma = FUSES_ALL;
    return native;
}

/* Whether each element is input + fma(scale, term, ...) in the source's order and the value type,
 * which kernels have quicker ways to. */
static inline bool is_plain_sum(const Scatter *scatter, const ScatterPlan *plan) {
    const bool scales = scatter->scale != 1 || scatter->scales_by_frequency;
    return scatter->op == SCATTER_SUM && !scatter->excludes_input &&
           plan->grouping == GROUPING_SERIAL && !is_16_bit_float(plan->accumulator) &&
           !plan->flushes && (!scales || (plan->fma & FUSES_SUMS && !plan->rounds_scale));
}

FORMULA Value scale_of(const Scatter *scatter, KeyGroup group) {
    return scatter->scales_by_frequency ? 1 / (Value)group.count : (Value)scatter->scale;
}

/* The terms of one element. */
typedef struct Terms {
    const Scatter *scatter;
    const ScatterPlan *plan;
    KeyGroup group;
    const char *column; /* the source's element at position 0 */
    Value scale;
    bool fuses;
} Terms;

FORMULA Value term_at(const Terms *terms, int64_t i) {
    const tn_dtype dtype = terms->scatter->dtype;
    return load_value(terms->column +
                          terms->group.positions[i] * terms->scatter->inner * dtype_size(dtype),
                      dtype);
}

FORMULA Value flushed(const ScatterPlan *plan, Value x) {
    const Value least = (Value)FLT_MIN;
    return plan->flushes && x < least && x > -least ? x * 0 : x;
}

FORMULA Value plus_term(const Terms *terms, Value sum, int64_t i) {
    const Value x = term_at(terms, i);
    if (terms->fuses) return terms->scale == 1 ? plus(sum, x) : times_plus(terms->scale, x, sum);
    return plus(sum, flushed(terms->plan, round_as(terms->scatter->dtype, times(terms->scale, x))));
}

FORMULA Value serial_sum(const Terms *terms, Value sum) {
    const ScatterPlan *plan = terms->plan;
    const int64_t count = terms->group.count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t next = plan->grouping == GROUPING_REVERSED ? count - 1 - i : i;
        sum =
            flushed(plan, round_as(plan->accumulator, plus_term(terms, flushed(plan, sum), next)));
    }
    return sum;
}

/* The lanes take whole rounds of terms, and are merged by halves. */
FORMULA Value warp_sum(const Terms *terms, int64_t end) {
    Value lanes[GROUPING_WARP_LANES] = {0};
    for (int64_t i = 0; i < end; i++)
        lanes[i % GROUPING_WARP_LANES] = plus_term(terms, lanes[i % GROUPING_WARP_LANES], i);
    for (int half = GROUPING_WARP_LANES / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lanes[lane] = plus(lanes[lane], lanes[lane + half]);
    return lanes[0];
}

FORMULA bool ends_partial_sum(const Terms *terms, int64_t i) {
    const int64_t *positions = terms->group.positions;
    if (terms->plan->grouping == GROUPING_TENS) return (i + 1) % GROUPING_TEN == 0;
    return terms->plan->grouping == GROUPING_WINDOWS &&
           positions[i] / GROUPING_WINDOW != positions[i + 1] / GROUPING_WINDOW;
}

FORMULA Value plus_partial_sum(const ScatterPlan *plan, Value sum, Value partial) {
    partial = flushed(plan, round_as(plan->accumulator, partial));
    return flushed(plan, round_as(plan->accumulator, plus(sum, partial)));
}

FORMULA Value grouped_sum(const Terms *terms, Value sum) {
    const ScatterPlan *plan = terms->plan;
    if (plan->grouping == GROUPING_SERIAL || plan->grouping == GROUPING_REVERSED)
        return serial_sum(terms, sum);
    const int64_t count = terms->group.count;
    int64_t i = plan->grouping == GROUPING_WARP ? round_down(count, GROUPING_WARP_LANES) : 0;
    Value partial = i > 0 ? warp_sum(terms, i) : 0;
    for (; i < count; i++) {
        partial = plus_term(terms, partial, i);
        if (i + 1 == count || !ends_partial_sum(terms, i)) continue;
        sum = plus_partial_sum(plan, sum, partial);
        partial = 0;
    }
    return plus_partial_sum(plan, sum, partial);
}

FORMULA Value mean_from(const Terms *terms, Value sum) {
    const tn_dtype dtype = terms->scatter->dtype;
    const Value count = (Value)(terms->group.count + !terms->scatter->excludes_input);
#ifdef VALUE_INT64
    int64_t wrapped;
    store_value(&wrapped, dtype, sum);
    sum = load_value(&wrapped, dtype);
    return sum / count - (sum % count < 0);
#else
    return terms->plan->rounds_mean ? round_as(dtype, sum) / round_as(dtype, count) : sum / count;
#endif
}

FORMULA Value product_or_extreme(const Terms *terms, Value x) {
    const ScatterOp op = terms->scatter->op;
    const int64_t count = terms->group.count;
    for (int64_t i = 0; i < count; i++) {
        const Value term =
            term_at(terms, terms->plan->grouping == GROUPING_REVERSED ? count - 1 - i : i);
        x = op == SCATTER_MAX   ? maximum(x, term)
            : op == SCATTER_MIN ? minimum(x, term)
                                : round_as(terms->plan->accumulator, times(x, term));
    }
    return x;
}

FORMULA Value identity_of(ScatterOp op) {
    if (op == SCATTER_MAX) return VALUE_LOWEST;
    return op == SCATTER_MIN ? VALUE_HIGHEST : (Value)(op == SCATTER_PRODUCT);
}

/* For any op but SCATTER_ASSIGN, and a group that is not empty. The output holds the input. */
FORMULA Value combined_element(const Scatter *scatter, const ScatterPlan *plan, KeyGroup group,
                               int64_t outer, int64_t column) {
    const tn_dtype dtype = scatter->dtype;
    const int64_t offset = column * dtype_size(dtype);
    const Value scale = scale_of(scatter, group);
    const Terms terms = {scatter,
                         plan,
                         group,
                         source_row(scatter, outer, 0) + offset,
                         plan->rounds_scale ? round_as(dtype, scale) : scale,
                         plan->fma & FUSES_SUMS && column < scatter->inner - plan->tail};
    const Value start = scatter->excludes_input
                            ? identity_of(scatter->op)
                            : load_value(output_row(scatter, outer, group.key) + offset, dtype);
    if (scatter->op != SCATTER_SUM && scatter->op != SCATTER_MEAN)
        return product_or_extreme(&terms, start);
    const Value sum = grouped_sum(&terms, start);
    return scatter->op == SCATTER_MEAN ? mean_from(&terms, sum) : sum;
}

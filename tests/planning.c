#include "tests/planning.h"

static tn_plan *last_plan;

void keep_plan(const tn_trace_event *event, void *user) {
    (void)user;
    last_kernel = *event;
    if (!event->plan) return;
    tn_plan_release(last_plan);
    OK(tn_plan_clone(&last_plan, event->plan));
}

tn_plan *take_last_plan(void) {
    tn_plan *plan = last_plan;
    last_plan = NULL;
    ck_assert_ptr_nonnull(plan);
    return plan;
}

void give_plan(const char *const *words) {
    tn_plan *plan;
    OK(tn_plan_create(&plan));
    for (; *words; words += 2)
        OK(tn_plan_set(plan, words[0], words[1]));
    OK(tn_context_set_plan(context, plan));
    tn_plan_release(plan);
}

const tn_tensor *sum_of(const tn_tensor *x) {
    tn_tensor **sum = slot();
    OK(tn_sum(context, sum, x, TN_NO_INTS, false, TN_NO_DTYPE));
    return *sum;
}

const tn_tensor *dot(const tn_tensor *a, const tn_tensor *b) {
    tn_tensor **product = slot();
    OK(tn_matmul(context, product, a, b));
    return *product;
}

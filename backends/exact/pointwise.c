#include "backends/exact/elements.h"
#include "backends/exact/kernels.h"
#include "backends/exact/work.h"
#include "functions/traits.h"

static Real input(const Pointwise *map, int which, int64_t position) {
    const Operand *operand = &map->loop.operands[1 + which];
    if (!operand->data) return real(map->constants[which].real);
    const char *at = loop_element(&map->loop, 1 + which, position);
    return operand->dtype == TN_INT64 ? whole(*(const int64_t *)at)
                                      : real(load(at, operand->dtype, 0));
}

static void compute_element(const void *problem, int64_t position, int worker) {
    (void)worker;
    const Pointwise *map = problem;
    const FunctionInfo *info = &function_table[map->function];
    Real x[MAX_ARGUMENTS];
    for (int i = 0; i < info->inputs; i++)
        x[i] = input(map, i, position);
    for (int i = 0; i < info->scalars; i++)
        x[info->inputs + i] = real(map->scalars[i].real);
    store(loop_element(&map->loop, 0, position), map->loop.operands[0].dtype, 0,
          info->traits->exact(x));
}

tn_status exact_pointwise(Launch *launch, const void *problem) {
    const Pointwise *map = problem;
    const FunctionInfo *info = &function_table[map->function];
    /* What a comparison means is to compare in the promoted type. */
    const tn_dtype value_dtype = info->flags & GIVES_BOOL ? launch->accumulator : TN_FLOAT64;
    if (info->traits->never_rounds)
        return borrow_cpu_kernel(launch, FAMILY_POINTWISE, value_dtype, map);
    if (!info->traits->exact)
        return FAIL(TN_ERROR_UNSUPPORTED, "the function %s has no exact formula", info->name);
    return run_work(launch, (Work){"pointwise", map->loop.count, 1, compute_element, map});
}

#include "ops/pointwise/plan.h"

/* vectorized_loop, in ATen's cpu/Loops.h, takes two vectors at a time. It runs where all operands
 * are dense but for one scalar. */
Tails cpu_tails(const Pointwise *problem, const Original *original, int64_t vector_bytes) {
    const Loop *loop = &problem->loop;
    bool dense = true;
    int scalars = 0;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        scalars += operand->strides[0] == 0;
        dense &= operand->strides[0] == 0 || operand->strides[0] == dtype_size(operand->dtype);
    }
    const int64_t group = 2 * vector_bytes / dtype_size(result_dtype(problem));
    return (Tails){dense && scalars <= 1 ? group : INT64_MAX, loop->sizes[0],
                   thread_piece(original, loop->count, CPU_GRAIN)};
}

const tn_claim *plan_sleef_on_cpu(Plan *plan, const Original *original, const Pointwise *problem) {
    if (original->side == SIDE_CPU)
        plan->tails = cpu_tails(problem, original, original->isa == ISA_AVX512 ? 64 : 32);
    return function_rules(problem);
}

const tn_claim *plan_closed_on_cpu(Plan *plan, const Original *original, const Pointwise *problem) {
    if (original->side == SIDE_CPU && result_dtype(problem) == TN_FLOAT32)
        plan->math_function = MATH_ROUNDED;
    return function_rules(problem);
}

tn_status plan_pointwise(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Pointwise *work = problem;
    const FunctionTraits *traits = function_table[work->function].traits;
    const tn_claim *rule = traits->plan           ? traits->plan(plan, original, work)
                           : traits->never_rounds ? claim_row(CLAIM_UNROUNDED)
                                                  : traits->rules;
    *claim = rule == claim_row(CLAIM_UNROUNDED)
                 ? CLAIM_UNROUNDED
                 : function_claim(work->function, (int)(rule - traits->rules));
    return TN_OK;
}

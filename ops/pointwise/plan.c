#include "dispatch/planner.h"
#include "ops/pointwise/problem.h"

static bool is_constant(const Pointwise *problem, int input) {
    return !problem->loop.operands[1 + input].data;
}

/* Along the innermost dim. */
static bool is_repeated(const Pointwise *problem, int input) {
    return problem->loop.operands[1 + input].strides[0] == 0;
}

static Claim conversion_claim(const Pointwise *problem) {
    const tn_dtype to = problem->loop.operands[0].dtype, from = problem->loop.operands[1].dtype;
    const bool rounds_twice = from == TN_FLOAT64 && is_16_bit_float(to);
    const bool may_overflow = !is_floating(to) && to != TN_BOOL && !is_constant(problem, 0);
    return rounds_twice || may_overflow ? CLAIM_CAST : CLAIM_UNROUNDED;
}

static Claim claim_of(const Pointwise *problem) {
    switch (problem->function) {
    case POINTWISE_CONVERT: return conversion_claim(problem);
    case POINTWISE_ADD:
    case POINTWISE_ADD_SCALED:
    case POINTWISE_MUL:
    case POINTWISE_DIV:
    case POINTWISE_ADDCMUL: return CLAIM_ARITHMETIC;
    case POINTWISE_SQRT: return CLAIM_SQUARE_ROOT;
    case POINTWISE_RSQRT: return CLAIM_RSQRT;
    case POINTWISE_POW: return CLAIM_POWER;
    case POINTWISE_SIGMOID:
    case POINTWISE_SILU: return CLAIM_LOGISTIC;
    case POINTWISE_EXP:
    case POINTWISE_LOG:
    case POINTWISE_TANH:
    case POINTWISE_ERF:
    case POINTWISE_GELU:
    case POINTWISE_GELU_TANH: return CLAIM_FUNCTION;
    default: return CLAIM_UNROUNDED;
    }
}

/* PyTorch's CPU takes two vectors at a time, where all operands are dense but for one scalar. */
static Tails cpu_tails(const Loop *loop, const Original *original, int64_t vector_bytes) {
    bool dense = true;
    int scalars = 0;
    for (const Operand *operand = loop->operands; operand < loop->operands + loop->operand_count;
         operand++) {
        scalars += operand->strides[0] == 0;
        dense &= operand->strides[0] == 0 || operand->strides[0] == dtype_size(operand->dtype);
    }
    const int64_t group = 2 * vector_bytes / dtype_size(loop->operands[0].dtype);
    return (Tails){dense && scalars <= 1 ? group : INT64_MAX, loop->sizes[0],
                   thread_piece(original, loop->count, CPU_GRAIN)};
}

tn_status plan_pointwise(Plan *plan, Claim *claim, const Original *original, const void *problem) {
    const Pointwise *work = problem;
    const tn_dtype dtype = work->loop.operands[0].dtype;
    *claim = claim_of(work);
    if (original->side == SIDE_GPU)
        plan->reciprocal = work->function == POINTWISE_DIV && is_constant(work, 1);
    if (original->side != SIDE_CPU) return TN_OK;

    if (*claim == CLAIM_LOGISTIC || *claim == CLAIM_POWER)
        plan->tails = cpu_tails(&work->loop, original, original->isa == ISA_AVX512 ? 64 : 32);
    const bool rounds_product = work->function == POINTWISE_ADD_SCALED && is_16_bit_float(dtype);
    if (rounds_product || (*claim == CLAIM_RSQRT && is_16_bit_float(dtype)))
        plan->tails = cpu_tails(&work->loop, original, 32);
    if ((work->function == POINTWISE_ADD_SCALED &&
         (is_repeated(work, 0) || is_repeated(work, 1))) ||
        (*claim == CLAIM_RSQRT && is_16_bit_float(dtype)))
        *claim = CLAIM_CPU_ODDITY;
    /* MKL's and oneDNN's functions are closed. They are mostly, not always, correctly rounded. */
    if (*claim == CLAIM_FUNCTION && dtype == TN_FLOAT32) plan->math_function = MATH_ROUNDED;
    return TN_OK;
}

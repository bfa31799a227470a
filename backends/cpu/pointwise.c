#include "backends/cpu/elementary.h"
#include "backends/cpu/run.h"
#include "backends/cpu/walk.h"

SPECIALISED void apply(PointwiseFunction function, int arity, Value *output,
                       const Value *const *inputs, Value alpha, int64_t count) {
    const Value *first = inputs[0], *second = inputs[1], *third = inputs[2], *elementary = first;
#ifndef VALUE_INT64
    RunBuffer buffer;
    if (elementary_of(function) != ELEMENTARY_NONE) {
        for (int64_t i = 0; i < count; i++)
            buffer.values[i] = elementary_argument(function, first[i]);
        elementary_run(elementary_of(function), buffer.values, buffer.values, second, count);
        elementary = buffer.values;
    }
#endif
    for (int64_t i = 0; i < count; i++) {
        const Value x[MAX_INPUTS] = {first[i], arity > 1 ? second[i] : 0, arity > 2 ? third[i] : 0};
        output[i] = pointwise_finish(function, x, elementary[i], alpha);
    }
}

static void apply_to_run(const Pointwise *problem, Value *output, const Value *const *inputs,
                         int64_t count) {
    const Value alpha = scalar_value(problem->alpha);
#define CASE(name, arity, domain)                                                                  \
    case POINTWISE_##name: apply(POINTWISE_##name, arity, output, inputs, alpha, count); break;
    switch (problem->function) { POINTWISE_FUNCTIONS(CASE) }
#undef CASE
}

static void map_stretch(const void *job, const int64_t *offsets, int64_t count) {
    const Pointwise *problem = job;
    const Operand *out = &problem->loop.operands[0];
    RunBuffer buffers[MAX_OPERANDS];
    static const Value unused[RUN];
    const Value *inputs[MAX_INPUTS] = {unused, unused, unused};
    for (int64_t done = 0; done < count; done += RUN) {
        const int64_t length = min_i64(RUN, count - done);
        for (int i = 1; i < problem->loop.operand_count; i++) {
            const Operand *in = &problem->loop.operands[i];
            if (done > 0 && in->strides[0] == 0) continue; /* its buffer is still right */
            const Value constant = scalar_value(problem->constants[i - 1]);
            inputs[i - 1] =
                in->data
                    ? read_run(buffers[i].values, in->data + offsets[i] + done * in->strides[0],
                               in->dtype, in->strides[0], length)
                    : read_run(buffers[i].values, (const char *)&constant, VALUE_DTYPE, 0, length);
        }
        char *to = out->data + offsets[0] + done * out->strides[0];
        const Value *results = inputs[0];
        if (problem->function != POINTWISE_CONVERT) {
            Value *target = run_target(buffers[0].values, to, out->dtype, out->strides[0]);
            apply_to_run(problem, target, inputs, length);
            results = target;
        }
        write_run(to, out->dtype, out->strides[0], results, length);
    }
}

tn_status cpu_pointwise(Launch *launch, const void *problem) {
    launch->kernel = "pointwise";
    walk_in_parallel(launch, &((const Pointwise *)problem)->loop, GRAIN, map_stretch, problem);
    return TN_OK;
}

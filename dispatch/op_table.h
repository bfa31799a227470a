/* The op table: a row for each op that can be called by name. ops/ defines each op_NAME. */
#pragma once

#include "dispatch/op.h"

// clang-format off
#define OP_TABLE(ROW)               \
    ROW(add)                        \
    ROW(sub)                        \
    ROW(mul)                        \
    ROW(div)                        \
    ROW(to)                         \
    ROW(sum)                        \
    ROW(mean)                       \
    ROW(var)                        \
    ROW(std)                        \
    ROW(vector_norm)                \
    ROW(amax)                       \
    ROW(amin)                       \
    ROW(argmax)                     \
    ROW(batch_norm)                 \
    ROW(native_batch_norm)          \
    ROW(native_batch_norm_backward) \
    ROW(matmul)                     \
    ROW(addmm)                      \
    ROW(linear)                     \
    ROW(mma)
// clang-format on

#define DECLARE_OP(name) extern const Op op_##name;
OP_TABLE(DECLARE_OP)
#undef DECLARE_OP

tn_status find_op(const Op **op, const char *name);

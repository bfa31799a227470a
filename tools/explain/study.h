/* An explanation in progress. It owns all that is made for it, so a failure simply jumps out. */
#pragma once

#include "tools/explain/explain.h"

#include <math.h>
#include <setjmp.h>
#include <string.h>

typedef struct Study {
    const Question *question;
    const char *op;
    struct Holding *holdings;
    int64_t made;
    jmp_buf failure;
    Label *error;
} Study;

#define ATTENTION "scaled_dot_product_attention"

static inline bool is_attention(const Study *study) {
    return strcmp(study->op, ATTENTION) == 0;
}
static inline bool is_fused_attention(const tn_plan *plan) {
    return tn_plan_has(plan, "key_block");
}
static inline bool is_convolution(const Study *study) {
    return strncmp(study->op, "conv", strlen("conv")) == 0;
}
static inline bool is_recurrent(const Study *study) {
    return strcmp(study->op, "lstm") == 0 || strcmp(study->op, "gru") == 0 ||
           strncmp(study->op, "rnn_", strlen("rnn_")) == 0;
}
/* Whether `exact` builds it from other ops, where PyTorch has a fused kernel. */
static inline bool is_composite(const Study *study) {
    return strncmp(study->op, ATTENTION, strlen(ATTENTION)) == 0 || is_recurrent(study);
}
static inline const char *tf32_setting(const Study *study) {
    return is_convolution(study) || is_recurrent(study) ? "conv_tf32" : "matmul_tf32";
}

_Noreturn void abandon(Study *study, const char *format, ...) __attribute__((format(printf, 2, 3)));
void require(Study *study, tn_status status);
void announce(const Study *study, const char *activity);

/* All last until they are dropped or the study ends. */
void *new_memory(Study *study, int64_t count, size_t size);
tn_tensor **new_tensor_slot(Study *study);
tn_plan **new_plan_slot(Study *study);
tn_call **new_call_slot(Study *study);
tn_context *new_context(Study *study);
tn_plan *new_plan(Study *study, const tn_plan *original_or_null);

/* What is made between two marks can be dropped together, whatever was made later. */
typedef int64_t Mark;
static inline Mark mark_holdings(const Study *study) {
    return study->made;
}
void drop_holdings(Study *study, Mark from, Mark to);
static inline void drop_since(Study *study, Mark from) {
    drop_holdings(study, from, INT64_MAX);
}

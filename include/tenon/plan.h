/* Plans: the choices that tell one correct kernel's bits from another's. See docs/plans.md.
 *
 * A plan holds some named fields. Those of a trace event say what a kernel did, and those given to
 * a context override what the device and the profile would choose. */
#ifndef TENON_PLAN_H
#define TENON_PLAN_H

#include <tenon/base.h>

TN_BEGIN_DECLS

typedef struct tn_plan tn_plan;

/* A plan with no fields. */
TN_CHECKED tn_status tn_plan_create(tn_plan **plan);
TN_CHECKED tn_status tn_plan_clone(tn_plan **plan, const tn_plan *original);
TN_API tn_plan *tn_plan_retain(tn_plan *plan);
TN_API void tn_plan_release(tn_plan *plan);

/* Owned by the library. Later versions may add fields at the end. */
typedef struct tn_plan_field_info {
    const char *name;
    const char *values; /* the choices between bars, or NULL for a number */
    const char *summary;
    const char *cause; /* what `tenon explain` calls a difference that this field makes */
} tn_plan_field_info;

/* Returns NULL for an index past the last field. */
TN_API const tn_plan_field_info *tn_plan_field_at(int index);

TN_API bool tn_plan_has(const tn_plan *plan, const char *name);
TN_CHECKED tn_status tn_plan_set(tn_plan *plan, const char *name, const char *value);
/* An `order` comes as a summary for people. tn_plan_take and tn_plan_to_text keep all of it. */
TN_CHECKED tn_status tn_plan_get(const tn_plan *plan, char *value, size_t capacity,
                                 const char *name);
/* Copies one field from another plan. */
TN_CHECKED tn_status tn_plan_take(tn_plan *plan, const tn_plan *source, const char *name);

/* Enough for the text of any plan. */
#define TN_PLAN_TEXT_CAPACITY 2048

/* Writes the plan as one line of FIELD=VALUE words, which reads back without loss. */
TN_CHECKED tn_status tn_plan_to_text(const tn_plan *plan, char *text, size_t capacity);
TN_CHECKED tn_status tn_plan_from_text(tn_plan **plan, const char *text);

/* The PyTorch release that TN_VERIFIED refers to. */
#define TN_PYTORCH_VERSION "2.11.0"

/* How far a result that imitates PyTorch can be trusted to have its bits. A call is as good as the
 * weakest of its kernels. */
typedef enum tn_fidelity {
    TN_IMITATES_NOTHING = 0,
    TN_APPROXIMATE = 1, /* PyTorch runs closed code: only the error is of the same size */
    TN_ASSUMED = 2,     /* a model that is not confirmed for this case */
    TN_VERIFIED = 3,    /* a rule that matched recordings of TN_PYTORCH_VERSION bit for bit */
} tn_fidelity;

TN_API const char *tn_fidelity_name(tn_fidelity fidelity);

/* What a claim rests on. A verified label is lowered where that differs from the recorded one. */
typedef enum tn_claim_basis {
    TN_RESTS_ON_NOTHING = 0,    /* such a claim is never verified */
    TN_RESTS_ON_DEFINITION = 1, /* nothing is rounded, so every device gives the same */
    TN_RESTS_ON_PYTORCH = 2,    /* PyTorch's own kernels */
    TN_RESTS_ON_CUBLAS = 3,     /* on a GPU, cuBLAS as PyTorch calls it */
    TN_RESTS_ON_CUDNN = 4,      /* on a GPU, cuDNN as PyTorch calls it */
    TN_RESTS_ON_HARDWARE = 5,   /* a GPU's instruction, recorded without PyTorch */
    TN_RESTS_ON_ATOMICS = 6,    /* threads that race, so that PyTorch's own runs differ */
} tn_claim_basis;

/* A fidelity rule: a kind of call and its labels. Owned by the library. Later versions may add
 * fields at the end. */
typedef struct tn_claim {
    const char *calls;
    tn_fidelity on_cpu, on_sim, on_cuda; /* the last two for an H100; nothing if it cannot arise */
    tn_claim_basis basis;
} tn_claim;

/* Returns NULL for an index past the last rule. */
TN_API const tn_claim *tn_claim_at(int index);

TN_END_DECLS

#endif

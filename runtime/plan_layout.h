/* A layout ties the members of a family's plan struct to the public fields. With it, a tn_plan can
 * overrule a plan of any family, and a trace can show one. */
#pragma once

#include "runtime/plan_handle.h"

typedef enum MemberKind {
    MEMBER_NUMBER, /* a bool, an int, or an enum in the order of the field's values */
    MEMBER_ORDER,
    MEMBER_MEAN_ORDER, /* listed after the MEMBER_ORDER */
    MEMBER_VARIANT,    /* an enum that indexes the layout's `variants` */
    MEMBER_TAILS,
    MEMBER_NESTED, /* another plan struct, whose fields keep their names */
} MemberKind;

typedef struct PlanMember {
    MemberKind kind;
    PlanField field;
    IntegerMember place;
    const struct PlanLayout *nested;
} PlanMember;

#define PLAN_NUMBER(Plan, member, field)                                                           \
    { MEMBER_NUMBER, field, INTEGER_MEMBER(Plan, member), NULL }
#define PLAN_ORDER(Plan, member)                                                                   \
    { MEMBER_ORDER, FIELD_ORDER, {offsetof(Plan, member), 0}, NULL }
#define PLAN_MEAN_ORDER(Plan, member)                                                              \
    { MEMBER_MEAN_ORDER, FIELD_ORDER, {offsetof(Plan, member), 0}, NULL }
#define PLAN_VARIANT(Plan, member)                                                                 \
    { MEMBER_VARIANT, FIELD_FORMULA, INTEGER_MEMBER(Plan, member), NULL }
#define PLAN_TAILS(Plan, member)                                                                   \
    { MEMBER_TAILS, FIELD_FORMULA, {offsetof(Plan, member), 0}, NULL }
#define PLAN_NESTED(Plan, member, layout)                                                          \
    { MEMBER_NESTED, FIELD_COUNT, {offsetof(Plan, member), 0}, layout }

typedef struct PlanLayout {
    const PlanMember *members;
    int member_count;
    /* Each kernel variant's value of `formula`. They include "cpu" and "gpu", which stand in for
     * the variants that only other families have. */
    const char *const *variants;
    int variant_count;
} PlanLayout;

#define PLAN_MEMBERS(array) .members = (array), .member_count = COUNT_OF(array)
#define PLAN_VARIANTS(array) .variants = (array), .variant_count = COUNT_OF(array)

extern const PlanLayout sum_plan_layout;

FieldSet layout_fields(const PlanLayout *layout);
/* TN_NO_DTYPE if the family's plans have no accumulator. */
tn_dtype plan_accumulator(const PlanLayout *layout, const void *plan);

/* Copies the fields of `given` that the family has into its plan struct. */
void overrule_plan(const PlanLayout *layout, void *plan, const tn_plan *given);
/* Adds all the fields of a plan struct to `exported`. */
void export_plan(tn_plan *exported, const PlanLayout *layout, const void *plan);

/* A tn_plan is a plan as users hold it: values for some of the public fields, of any family. */
#pragma once

#include "runtime/attributes.h"
#include "runtime/plan.h"
#include "runtime/refcount.h"

/* plan_fields.c gives each its name, its type and the cause that `explain` reports. */
typedef enum PlanField {
    FIELD_ACCUMULATOR,
    FIELD_ORDER,
    FIELD_FMA,
    FIELD_FORMULA,
    FIELD_MATH_FUNCTION,
    FIELD_RECIPROCAL,
    FIELD_CAST,
    FIELD_TF32,
    FIELD_TENSOR_CORE,
    FIELD_TENSOR_CORE_BITS,
    FIELD_SLICES,
    FIELD_SLICE_MULTIPLE,
    FIELD_DEALT,
    FIELD_SHORT_TILE,
    FIELD_PARTIAL_SUMS,
    FIELD_BIAS,
    FIELD_TERMS,
    FIELD_CHANNEL_TILE,
    FIELD_TAPS,
    FIELD_K_VECTOR,
    FIELD_PADDING,
    FIELD_EPILOGUE,
    FIELD_GROUPING,
    FIELD_TIES,
    FIELD_KEY_BLOCK,
    FIELD_KEY_ORDER,
    FIELD_WEIGHTS,
    FIELD_SLICE_MERGE,
    FIELD_LANES,
    FIELD_LANE_RUN,
    FIELD_LANE_MERGE,
    FIELD_CHAIN,
    FIELD_CHAINS,
    FIELD_SLICE_LENGTHS,
    FIELD_ALPHA,
    FIELD_COUNT,
} PlanField;

typedef uint64_t FieldSet; /* a bit for each field */

static inline FieldSet field_bit(PlanField field) {
    return (FieldSet)1 << field;
}

struct tn_plan {
    RefCount references;
    FieldSet fields;
    int numbers[FIELD_COUNT]; /* a number, a tn_dtype, or a position among the field's values */
    Order order, mean_order;  /* the value of `order` */
    Tails tails;              /* part of the value of `formula` */
};

static inline bool holds_field(const tn_plan *plan, PlanField field) {
    return plan->fields & field_bit(field);
}

/* Sets the fields that a text of FIELD=VALUE words names. */
tn_status parse_plan(tn_plan *plan, const char *text);
/* Fails for an unknown name. */
tn_status find_plan_field(PlanField *field, const char *name);
/* Reads a value as tn_plan_set takes it. After a failure the field is in no defined state. */
tn_status parse_plan_field(tn_plan *plan, PlanField field, const char *text);
/* For people: this leaves out the details of an order and of scalar tails. */
Text describe_plan_field(const tn_plan *plan, PlanField field);
/* Writes the text that parse_plan_field reads back without loss. */
void print_plan_field(TextWriter *writer, const tn_plan *plan, PlanField field);

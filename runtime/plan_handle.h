/* A plan as users hold it: some of its fields, by name. */
#pragma once

#include "runtime/plan.h"
#include "runtime/refcount.h"

struct tn_plan {
    RefCount references;
    FieldSet fields;
    Plan choices;
};

/* Copies the fields that both hold, and tells whether there were any. */
bool plan_overrule(tn_plan *plan, const tn_plan *given);

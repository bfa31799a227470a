#include "runtime/plan_layout.h"

#include <string.h>

static const PlanMember sum_members[] = {
    PLAN_NUMBER(SumPlan, accumulator, FIELD_ACCUMULATOR),
    PLAN_ORDER(SumPlan, order),
    PLAN_NUMBER(SumPlan, fma, FIELD_FMA),
};

const PlanLayout sum_plan_layout = {PLAN_MEMBERS(sum_members)};

static int find_variant(const PlanLayout *layout, const char *name) {
    for (int variant = 0; variant < layout->variant_count; variant++)
        if (strcmp(layout->variants[variant], name) == 0) return variant;
    return -1;
}

/* It is `own` if the family has nothing like the given one. */
static int64_t nearest_variant(const PlanLayout *layout, const tn_plan *given, int64_t own) {
    const Text name = describe_plan_field(given, FIELD_FORMULA);
    int variant = find_variant(layout, name.chars);
    if (variant < 0)
        variant = find_variant(layout, strncmp(name.chars, "cpu", 3) == 0 ? "cpu" : "gpu");
    return variant < 0 ? own : variant;
}

// NOLINTBEGIN(misc-no-recursion): once for each level of nesting

FieldSet layout_fields(const PlanLayout *layout) {
    FieldSet fields = 0;
    for (int i = 0; i < layout->member_count; i++) {
        const PlanMember *member = &layout->members[i];
        fields |= member->kind == MEMBER_NESTED ? layout_fields(member->nested)
                                                : field_bit(member->field);
    }
    return fields;
}

tn_dtype plan_accumulator(const PlanLayout *layout, const void *plan) {
    tn_dtype found = TN_NO_DTYPE;
    for (int i = 0; i < layout->member_count && found == TN_NO_DTYPE; i++) {
        const PlanMember *member = &layout->members[i];
        if (member->kind == MEMBER_NESTED)
            found = plan_accumulator(member->nested, (const char *)plan + member->place.offset);
        else if (member->field == FIELD_ACCUMULATOR)
            found = (tn_dtype)load_member(plan, member->place);
    }
    return found;
}

void overrule_plan(const PlanLayout *layout, void *plan, const tn_plan *given) {
    for (int i = 0; i < layout->member_count; i++) {
        const PlanMember *member = &layout->members[i];
        void *at = (char *)plan + member->place.offset;
        if (member->kind != MEMBER_NESTED && !holds_field(given, member->field)) continue;
        switch (member->kind) {
        case MEMBER_NUMBER: store_member(plan, member->place, given->numbers[member->field]); break;
        case MEMBER_ORDER: *(Order *)at = given->order; break;
        case MEMBER_MEAN_ORDER: *(Order *)at = given->mean_order; break;
        case MEMBER_VARIANT:
            store_member(plan, member->place,
                         nearest_variant(layout, given, load_member(plan, member->place)));
            break;
        case MEMBER_TAILS: *(Tails *)at = given->tails; break;
        case MEMBER_NESTED: overrule_plan(member->nested, at, given); break;
        }
    }
}

static int formula_named(const char *name) {
    const char *formulas = tn_plan_field_at(FIELD_FORMULA)->values;
    int position = 0;
    return parse_choice(&position, formulas, name) == TN_OK ? position : -1;
}

void export_plan(tn_plan *exported, const PlanLayout *layout, const void *plan) {
    for (int i = 0; i < layout->member_count; i++) {
        const PlanMember *member = &layout->members[i];
        const void *at = (const char *)plan + member->place.offset;
        switch (member->kind) {
        case MEMBER_NUMBER:
            exported->numbers[member->field] = (int)load_member(plan, member->place);
            break;
        case MEMBER_ORDER: exported->order = exported->mean_order = *(const Order *)at; break;
        case MEMBER_MEAN_ORDER: exported->mean_order = *(const Order *)at; break;
        case MEMBER_VARIANT:
            exported->numbers[FIELD_FORMULA] =
                formula_named(layout->variants[load_member(plan, member->place)]);
            break;
        case MEMBER_TAILS: exported->tails = *(const Tails *)at; break;
        case MEMBER_NESTED: export_plan(exported, member->nested, at); break;
        }
        if (member->kind != MEMBER_NESTED) exported->fields |= field_bit(member->field);
    }
}

// NOLINTEND(misc-no-recursion)

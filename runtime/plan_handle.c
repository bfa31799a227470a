#include "runtime/plan_handle.h"

#include <stdlib.h>
#include <string.h>

static tn_status find_held_field(PlanField *field, const tn_plan *plan, const char *name) {
    TRY(REQUIRE(plan));
    TRY(find_plan_field(field, name));
    return holds_field(plan, *field) ? TN_OK
                                     : FAIL(TN_ERROR_ARGUMENT, "the plan holds no '%s'", name);
}

static void copy_field(tn_plan *plan, const tn_plan *source, PlanField field) {
    plan->fields |= field_bit(field);
    plan->numbers[field] = source->numbers[field];
    if (field == FIELD_FORMULA) plan->tails = source->tails;
    if (field != FIELD_ORDER) return;
    plan->order = source->order;
    plan->mean_order = source->mean_order;
}

bool tn_plan_has(const tn_plan *plan, const char *name) {
    for (PlanField field = 0; plan && name && field < FIELD_COUNT; field++)
        if (strcmp(tn_plan_field_at((int)field)->name, name) == 0) return holds_field(plan, field);
    return false;
}

tn_status tn_plan_set(tn_plan *plan, const char *name, const char *value) {
    TRY(REQUIRE(plan));
    TRY(REQUIRE(value));
    PlanField field;
    tn_plan parsed = {0};
    TRY(find_plan_field(&field, name));
    TRY(parse_plan_field(&parsed, field, value));
    copy_field(plan, &parsed, field);
    return TN_OK;
}

tn_status tn_plan_get(const tn_plan *plan, char *value, size_t capacity, const char *name) {
    PlanField field;
    TRY(find_held_field(&field, plan, name));
    const Text text = describe_plan_field(plan, field);
    return text_deliver(value, capacity, &text, name);
}

tn_status tn_plan_take(tn_plan *plan, const tn_plan *source, const char *name) {
    TRY(REQUIRE(plan));
    PlanField field;
    TRY(find_held_field(&field, source, name));
    copy_field(plan, source, field);
    return TN_OK;
}

tn_status tn_plan_to_text(const tn_plan *plan, char *text, size_t capacity) {
    TRY(REQUIRE(plan));
    TRY(REQUIRE(text));
    char chars[TN_PLAN_TEXT_CAPACITY] = "";
    TextWriter writer = {chars, sizeof chars, 0};
    for (PlanField field = 0; field < FIELD_COUNT; field++) {
        if (!holds_field(plan, field)) continue;
        write_text(&writer, "%s%s=", writer.length ? " " : "", tn_plan_field_at((int)field)->name);
        print_plan_field(&writer, plan, field);
    }
    if (writer.length >= capacity || writer.length >= sizeof chars)
        return FAIL(TN_ERROR_ARGUMENT, "the plan's text needs %zu bytes", writer.length + 1);
    memcpy(text, chars, writer.length + 1);
    return TN_OK;
}

tn_status parse_plan(tn_plan *plan, const char *text) {
    char chars[TN_PLAN_TEXT_CAPACITY], *rest;
    const size_t length = strlen(text);
    if (length >= sizeof chars)
        return FAIL(TN_ERROR_ARGUMENT, "no plan's text has %zu characters", length);
    memcpy(chars, text, length + 1);
    for (char *name = strtok_r(chars, " \n", &rest); name; name = strtok_r(NULL, " \n", &rest)) {
        char *equals = strchr(name, '=');
        if (!equals) return FAIL(TN_ERROR_ARGUMENT, "expected FIELD=VALUE, not '%.100s'", name);
        *equals = '\0';
        TRY(tn_plan_set(plan, name, equals + 1));
    }
    return TN_OK;
}

tn_status tn_plan_from_text(tn_plan **plan, const char *text) {
    TRY(REQUIRE(text));
    tn_plan parsed = {0};
    TRY(parse_plan(&parsed, text));
    return tn_plan_clone(plan, &parsed);
}

tn_status tn_plan_clone(tn_plan **plan, const tn_plan *original) {
    TRY(REQUIRE(plan));
    TRY(REQUIRE(original));
    tn_plan *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_MEMORY();
    *copy = (tn_plan){.references = 1};
    for (PlanField field = 0; field < FIELD_COUNT; field++)
        if (holds_field(original, field)) copy_field(copy, original, field);
    *plan = copy;
    return TN_OK;
}

tn_status tn_plan_create(tn_plan **plan) {
    return tn_plan_clone(plan, &(tn_plan){0});
}

tn_plan *tn_plan_retain(tn_plan *plan) {
    if (plan) ref_acquire(&plan->references);
    return plan;
}

void tn_plan_release(tn_plan *plan) {
    if (plan && ref_drop(&plan->references)) free(plan);
}

#include "tools/explain/study.h"

#include <stdarg.h>
#include <stdlib.h>

/* One of its pointers at most is used. The newest comes first. */
typedef struct Holding {
    struct Holding *next;
    Mark mark;
    void *memory;
    tn_tensor *tensor;
    tn_plan *plan;
    tn_call *call;
    tn_context *context;
} Holding;

void abandon(Study *study, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(study->error->chars, sizeof study->error->chars, format, arguments);
    va_end(arguments);
    longjmp(study->failure, 1);
}

void require(Study *study, tn_status status) {
    if (status != TN_OK) abandon(study, "%s", tn_last_error());
}

void announce(const Study *study, const char *activity) {
    if (study->question->progress) study->question->progress(activity);
}

static Holding *hold(Study *study) {
    Holding *holding = malloc(sizeof *holding);
    if (!holding) abandon(study, "out of memory");
    *holding = (Holding){study->holdings, .mark = study->made++};
    return study->holdings = holding;
}

void *new_memory(Study *study, int64_t count, size_t size) {
    Holding *holding = hold(study);
    holding->memory = calloc((size_t)count + 1, size);
    if (!holding->memory) abandon(study, "out of memory");
    return holding->memory;
}

tn_tensor **new_tensor_slot(Study *study) {
    return &hold(study)->tensor;
}
tn_plan **new_plan_slot(Study *study) {
    return &hold(study)->plan;
}
tn_call **new_call_slot(Study *study) {
    return &hold(study)->call;
}

tn_context *new_context(Study *study) {
    tn_context **context = &hold(study)->context;
    require(study, tn_context_create(context));
    return *context;
}

tn_plan *new_plan(Study *study, const tn_plan *original_or_null) {
    tn_plan **plan = new_plan_slot(study);
    require(study, original_or_null ? tn_plan_clone(plan, original_or_null) : tn_plan_create(plan));
    return *plan;
}

void drop_holdings(Study *study, Mark from, Mark to) {
    for (Holding **link = &study->holdings; *link && (*link)->mark >= from;) {
        Holding *holding = *link;
        if (holding->mark >= to) {
            link = &holding->next;
            continue;
        }
        *link = holding->next;
        free(holding->memory);
        tn_tensor_release(holding->tensor);
        tn_plan_release(holding->plan);
        tn_call_release(holding->call);
        tn_context_release(holding->context);
        free(holding);
    }
}

/* For tests that give a call a plan, or read the one that it followed. */
#pragma once

#include "tests/draw.h"

/* A tracer that keeps each kernel's plan for take_last_plan, whose caller then owns it. */
void keep_plan(const tn_trace_event *event, void *user);
tn_plan *take_last_plan(void);

/* Takes names and values in turn, up to a NULL. */
void give_plan(const char *const *words);
#define GIVE_PLAN(...) give_plan((const char *[]){__VA_ARGS__, NULL})

const tn_tensor *sum_of(const tn_tensor *x);
const tn_tensor *dot(const tn_tensor *a, const tn_tensor *b);

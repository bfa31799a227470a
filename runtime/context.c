#include "runtime/context.h"

#include "runtime/device.h"
#include "runtime/graph.h"

#include <stdlib.h>

static const tn_context default_context = {.settings = {.conv_tf32 = true,
                                                        .cudnn = true,
                                                        .reduced_precision_reduction = true,
                                                        .split_k = true,
                                                        .atomics = true,
                                                        .element_allowance = 16}};

const tn_context *context_or_default(const tn_context *context) {
    return context ? context : &default_context;
}

tn_status tn_context_clone(tn_context **context, const tn_context *original) {
    TRY(REQUIRE(context));
    original = context_or_default(original);
    tn_context *copy = malloc(sizeof *copy);
    if (!copy) return OUT_OF_MEMORY();
    *copy = (tn_context){.references = 1,
                         .settings = original->settings,
                         .plan = tn_plan_retain(original->plan),
                         .stream = tn_stream_retain(original->stream),
                         .tracer = original->tracer,
                         .tracer_user = original->tracer_user,
                         .interrupt_check = original->interrupt_check,
                         .interrupt_user = original->interrupt_user,
                         .allocator = original->allocator};
    *context = copy;
    return TN_OK;
}

tn_status tn_context_create(tn_context **context) {
    return tn_context_clone(context, NULL);
}

tn_context *tn_context_retain(tn_context *context) {
    if (context) ref_acquire(&context->references);
    return context;
}

void tn_context_release(tn_context *context) {
    if (!context || !ref_drop(&context->references)) return;
    if (context->capture) graph_abandon(context->capture);
    tn_plan_release(context->plan);
    tn_stream_release(context->stream);
    free(context);
}

tn_status tn_context_set_plan(tn_context *context, const tn_plan *plan) {
    TRY(REQUIRE(context));
    tn_plan *copy = NULL;
    if (plan) TRY(tn_plan_clone(&copy, plan));
    tn_plan_release(context->plan);
    context->plan = copy;
    return TN_OK;
}

tn_status tn_context_set_stream(tn_context *context, tn_stream *stream) {
    TRY(REQUIRE(context));
    tn_stream *previous = context->stream;
    context->stream = tn_stream_retain(stream);
    tn_stream_release(previous);
    return TN_OK;
}

tn_status tn_context_set_tracer(tn_context *context, tn_tracer *tracer, void *user) {
    TRY(REQUIRE(context));
    context->tracer = tracer;
    context->tracer_user = user;
    return TN_OK;
}

tn_status tn_context_set_interrupt_check(tn_context *context, tn_interrupt_check *check,
                                         void *user) {
    TRY(REQUIRE(context));
    context->interrupt_check = check;
    context->interrupt_user = user;
    return TN_OK;
}

tn_status tn_context_set_allocator(tn_context *context, tn_device device, tn_allocator *allocate,
                                   tn_deleter *release, void *user) {
    TRY(REQUIRE(context));
    if (allocate) TRY(REQUIRE(release));
    context->allocator = (CallersAllocator){allocate, release, user, device};
    return TN_OK;
}

const CallersAllocator *context_allocator(const tn_context *context, tn_device device) {
    const bool applies = context && context->allocator.allocate &&
                         same_device(context->allocator.device, device) &&
                         !is_capturing(context, device);
    return applies ? &context->allocator : NULL;
}

Queue context_queue(const tn_context *context, tn_device device) {
    if (is_capturing(context, device)) return context->capture->queue;
    if (context && context->stream && same_device(context->stream->device, device))
        return context->stream->queue;
    return (Queue){.id = DEFAULT_STREAM};
}

tn_status tn_synchronize(const tn_context *context, tn_device device) {
    TRY(refuse_in_capture(context, device, "wait for the GPU"));
    DeviceScope scope;
    TRY(device_enter(&scope, device));
    if (!scope.driver->stream_wait) return device_leave(&scope, TN_OK);
    return device_leave(&scope, scope.driver->stream_wait(context_queue(context, device).native));
}

void context_borrow(tn_context *copy, const tn_context *original) {
    *copy = (tn_context){.settings = original->settings,
                         .plan = original->plan,
                         .stream = original->stream,
                         .capture = original->capture,
                         .tracer = original->tracer,
                         .tracer_user = original->tracer_user,
                         .interrupt_check = original->interrupt_check,
                         .interrupt_user = original->interrupt_user,
                         .allowance = original->allowance,
                         .allocator = original->allocator};
}

/* Each allocation fails in turn: an error comes back, nothing leaks, the arguments are unchanged,
 * and the next call works. */
#include "runtime/dlpack_abi.h"
#include "tests/allocation_faults.h"
#include "tests/draw.h"
#include "tests/sample_call.h"
#include "tests/scratch_files.h"

typedef struct FaultTarget {
    const char *name;
    /* Releases whatever it makes. */
    tn_status (*attempt)(void *state);
    /* Checks the state after an attempt, and restores it. May be NULL. */
    void (*review)(void *state, bool succeeded);
    void *state;
} FaultTarget;

/* Otherwise a kernel's scratch would come from the one before, and could not be refused. */
static void empty_caches_between_kernels(const tn_trace_event *event, void *user) {
    (void)event, (void)user;
    empty_caches();
}

/* Returns whether the attempt got as far as the allocation that was to fail. */
static bool fail_one(const FaultTarget *target, int successes, bool lasting) {
    const int64_t held = allocations_held();
    begin_allocation_faults(successes, lasting);
    const tn_status status = target->attempt(target->state);
    const bool refused = end_allocation_faults();
    if (status != TN_OK &&
        !(refused && status == TN_ERROR_MEMORY && strstr(tn_last_error(), "out of memory")))
        ck_abort_msg("%s, allocation %d: status %d: %s", target->name, successes, status,
                     tn_last_error());
    if (allocations_held() != held)
        ck_abort_msg("%s leaks when allocation %d fails", target->name, successes);
    if (target->review) target->review(target->state, status == TN_OK);
    return refused;
}

/* Each round ends with an attempt in which nothing is refused, and which must therefore succeed. */
static void fail_each(FaultTarget target) {
    OK(tn_context_set_tracer(context, empty_caches_between_kernels, NULL));
    for (int lasting = 0; lasting < 2; lasting++)
        for (int successes = 0; fail_one(&target, successes, lasting); successes++)
            continue;
}

enum { MOST_WATCHED = TN_MAX_RESULTS + MOST_ARGUMENTS };

typedef struct OpState {
    const char *name;
    tn_call *call;
    tn_tensor *supplied[TN_MAX_RESULTS];
    /* The supplied results and the arguments, with their values before and after a good call. */
    tn_tensor *watched[MOST_WATCHED], *before[MOST_WATCHED], *after[MOST_WATCHED];
    int count;
} OpState;

static tn_status run_op(void *state) {
    const OpState *op = state;
    tn_tensor *results[TN_MAX_RESULTS];
    memcpy(results, op->supplied, sizeof results);
    const tn_status status = tn_call_run(context, results, op->call);
    for (int i = 0; i < TN_MAX_RESULTS; i++) {
        if (results[i] == op->supplied[i]) continue;
        if (status != TN_OK) ck_abort_msg("%s failed, and stored a result", op->name);
        tn_tensor_release(results[i]);
    }
    return status;
}

static void restore(const OpState *op) {
    for (int i = 0; i < op->count; i++)
        OK(tn_copy(NULL, op->watched[i], op->before[i]));
}

static void review_op(void *state, bool succeeded) {
    const OpState *op = state;
    for (int i = 0; i < op->count; i++)
        if (!same_bits(op->watched[i], succeeded ? op->after[i] : op->before[i]))
            ck_abort_msg("%s %s", op->name,
                         succeeded ? "gave another result" : "failed, and changed a tensor");
    if (succeeded) restore(op);
}

static tn_tensor *snapshot(const tn_tensor *tensor) {
    tn_tensor **copy = slot();
    OK(tn_to(NULL, copy, tensor, tn_tensor_dtype(tensor)));
    return *copy;
}

/* Does nothing, and says so, if the call is not valid. */
static bool fail_each_in_call(const SampleCall *sample, bool supplies_results) {
    OpState op = {describe_sample(sample), .call = make_call(sample, device)};
    tn_tensor *models[TN_MAX_RESULTS] = {NULL};
    const bool valid = tn_call_run(context, models, op.call) == TN_OK;
    for (int i = 0; i < TN_MAX_RESULTS; i++) {
        *slot() = models[i];
        if (models[i] && supplies_results)
            op.watched[op.count++] = op.supplied[i] =
                draw_layout(tn_tensor_shape(models[i]), tn_tensor_dtype(models[i]));
    }
    for (int i = 0; i < sample->count; i++)
        if (tn_call_updates(op.call, sample->arguments[i].name))
            op.watched[op.count++] = sample->arguments[i].tensor;
    if (valid) {
        for (int i = 0; i < op.count; i++)
            op.before[i] = snapshot(op.watched[i]);
        OK(run_op(&op));
        for (int i = 0; i < op.count; i++)
            op.after[i] = snapshot(op.watched[i]);
        restore(&op);
        fail_each((FaultTarget){op.name, run_op, review_op, &op});
    }
    tn_call_release(op.call);
    return valid;
}

/* Has the dispatcher convert the arguments first, and convert back those that are updated. */
static void set_recasting(bool recasts, const tn_op_info *op) {
    if (is_backend("exact"))
        OK(tn_context_set(context, "exact_float64",
                          recasts && strcmp(op->name, "mma") != 0 ? "true" : "false"));
    else
        OK(tn_context_set(context, "autocast", recasts ? "float16" : "off"));
}

START_TEST(every_op_survives) {
    const int draws = draws_per_op(6);
    uint64_t seed = (uint64_t)_i << 32;
    for (int draw = 0; draw < draws; draw++) {
        set_recasting(draw % 6 == 4, tn_op_at(_i));
        for (bool valid = false; !valid; release_kept()) {
            if ((uint32_t)seed > 10 * (uint32_t)draws)
                ck_abort_msg("no valid call: %s", tn_last_error());
            const SampleCall sample = draw_call(tn_op_at(_i), seed++);
            valid = fail_each_in_call(&sample, draw % 6 != 0);
        }
    }
}
END_TEST

START_TEST(a_refusal_empties_the_cache_and_is_tried_again) {
    enum { MEBIBYTE = 1 << 20 };
    bool recovered = false;
    for (int successes = 0; successes < 4 && !recovered; successes++) {
        tn_tensor *cached;
        size_t cached_bytes;
        empty_caches();
        OK(tn_empty(context, &cached, TN_INTS(MEBIBYTE), TN_UINT8, device));
        tn_tensor_release(cached);
        tn_tensor **larger = slot();
        begin_allocation_faults(successes, false);
        const tn_status status = tn_empty(context, larger, TN_INTS(2, MEBIBYTE), TN_UINT8, device);
        recovered = end_allocation_faults() && status == TN_OK;
        OK(tn_memory_usage(NULL, &cached_bytes, device));
        ck_assert(!recovered || cached_bytes == 0);
    }
    ck_assert(recovered);
}
END_TEST

static tn_status use_handles(void *tensor) {
    tn_context *own = NULL;
    tn_plan *plan = NULL;
    tn_call *call = NULL, *clone = NULL;
    tn_timer *timer = NULL;
    tn_scope *scope = NULL;
    tn_tensor *reshaped = NULL, *on_host = NULL, *imported = NULL;
    DLManagedTensorVersioned *exported = NULL;
    tn_status status = tn_context_clone(&own, context);
    if (status == TN_OK) status = tn_plan_create(&plan);
    if (status == TN_OK) status = tn_context_set_plan(own, plan);
    if (status == TN_OK) status = tn_timer_create(&timer, device);
    if (status == TN_OK) status = tn_scope_create(&scope);
    for (int i = 0; status == TN_OK && i < 100; i++)
        if (!tn_scope_slot(scope)) status = TN_ERROR_MEMORY;
    if (status == TN_OK) status = tn_call_create(&call, "cat");
    if (status == TN_OK) status = tn_call_set_tensor(call, "tensors.0", tensor);
    if (status == TN_OK) status = tn_call_set_tensor(call, "tensors.1", tensor);
    if (status == TN_OK) status = tn_call_clone(&clone, call);
    if (status == TN_OK) status = tn_reshape(context, &reshaped, tensor, TN_INTS(-1));
    if (status == TN_OK) status = tn_to_device(context, &on_host, tensor, tn_exact());
    if (status == TN_OK) status = tn_to_dlpack(&exported, on_host);
    if (status == TN_OK) status = tn_from_dlpack(&imported, exported);
    if (exported && !imported) exported->deleter(exported);
    tn_tensor_release(imported);
    tn_tensor_release(on_host);
    tn_tensor_release(reshaped);
    tn_call_release(clone);
    tn_call_release(call);
    tn_scope_release(scope);
    tn_timer_release(timer);
    tn_plan_release(plan);
    tn_context_release(own);
    return status;
}

START_TEST(handles_and_copies_survive) {
    tn_tensor *tensor = random_tensor(TN_INTS(20, 30), TN_FLOAT32, GAPPED, 0, 1);
    fail_each((FaultTarget){"handles", use_handles, NULL, tensor});
}
END_TEST

/* A parser that lost a character would still load something, so the names and values are checked.
 */
static tn_status load_file(void *path) {
    tn_bundle *bundle = NULL;
    const tn_status status = tn_bundle_load(&bundle, path);
    const tn_tensor *tensor = tn_bundle_tensor(bundle, strstr(path, ".npy") ? "0" : "float32");
    if (status == TN_OK ? tn_tensor_numel(tensor) != 6 : bundle != NULL)
        ck_abort_msg("%s was misread", (char *)path);
    tn_bundle_release(bundle);
    return status;
}

static tn_status load_case(void *path) {
    tn_call *call = NULL;
    const tn_status status = tn_case_load(context, &call, path, device);
    if (status == TN_OK ? tn_tensor_strides(tn_call_tensor(call, "input")).values[1] != 4
                        : call != NULL)
        ck_abort_msg("the case was misread");
    tn_call_release(call);
    return status;
}

START_TEST(every_loader_survives) {
    fail_each(
        (FaultTarget){"safetensors", load_file, NULL, SAMPLES_DIRECTORY "/torch.safetensors"});
    fail_each((FaultTarget){"npy", load_file, NULL, SAMPLES_DIRECTORY "/big_endian.npy"});
    fail_each((FaultTarget){"case", load_case, NULL, SAMPLES_DIRECTORY "/case1.safetensors"});
}
END_TEST

typedef struct Saving {
    const char *path, *name;
    const tn_tensor *tensor;
} Saving;

static tn_status save_file(void *state) {
    const Saving *saving = state;
    tn_bundle *bundle = NULL;
    tn_status status = tn_bundle_create(&bundle);
    if (status == TN_OK) status = tn_bundle_set_tensor(bundle, saving->name, saving->tensor);
    if (status == TN_OK) status = tn_bundle_set_metadata(bundle, "note", "a value");
    if (status == TN_OK) status = tn_bundle_save(context, bundle, saving->path);
    tn_bundle_release(bundle);
    return status;
}

static void review_file(void *state, bool succeeded) {
    const Saving *saving = state;
    size_t length;
    ck_assert_int_eq(count_scratch_files(), 1);
    if (!succeeded) {
        ck_assert_str_eq(read_file(saving->path, &length), "old");
        return;
    }
    tn_bundle *bundle;
    OK(tn_bundle_load(&bundle, saving->path));
    ck_assert(same_bits(tn_bundle_tensor(bundle, saving->name), saving->tensor));
    tn_bundle_release(bundle);
    write_file(saving->path, "old", 3);
}

START_TEST(a_save_leaves_the_new_file_or_the_old) {
    enter_scratch_directory();
    Saving saving = {_i ? "x.npy" : "x.safetensors",
                     _i ? "0" : "a name that is longer than a buffer starts",
                     random_tensor(TN_INTS(20, 30), TN_FLOAT32, GAPPED, 0, 1)};
    write_file(saving.path, "old", 3);
    fail_each((FaultTarget){saving.path, save_file, review_file, &saving});
}
END_TEST

static tn_status rewrite_machine(void *path) {
    tn_machine *machine = NULL;
    tn_machine_writer *writer = NULL;
    tn_status status = tn_machine_load(&machine, SAMPLES_DIRECTORY "/version1.tenon");
    if (status == TN_OK)
        status = tn_machine_writer_create(&writer, tn_machine_description(machine));
    if (status == TN_OK) status = tn_machine_writer_add_machine(writer, machine);
    if (status == TN_OK) status = tn_machine_writer_save(writer, path);
    tn_machine_writer_release(writer);
    tn_machine_release(machine);
    return status;
}

static void review_machine(void *path, bool succeeded) {
    size_t length, sample_length;
    const char *saved = read_file(path, &length),
               *sample = read_file(SAMPLES_DIRECTORY "/version1.tenon", &sample_length);
    ck_assert(succeeded ? length == sample_length && memcmp(saved, sample, length) == 0
                        : strcmp(saved, "old") == 0);
    write_file(path, "old", 3);
}

START_TEST(a_machine_file_is_read_and_written_or_left_alone) {
    enter_scratch_directory();
    write_file("x.tenon", "old", 3);
    fail_each((FaultTarget){"machine file", rewrite_machine, review_machine, "x.tenon"});
}
END_TEST

/* The H100's file stays in memory from its first use on, which would look like a leak. */
static void read_shipped_machine(void) {
    tn_machine *shipped;
    if (tn_machine_load_shipped(&shipped) == TN_OK) tn_machine_release(shipped);
}

void add_allocation_tests(TCase *tests) {
    read_shipped_machine();
    tcase_add_test(tests, a_machine_file_is_read_and_written_or_left_alone);
    tcase_add_loop_test(tests, every_op_survives, 0, op_count());
    tcase_add_test(tests, a_refusal_empties_the_cache_and_is_tried_again);
    tcase_add_test(tests, handles_and_copies_survive);
    tcase_add_test(tests, every_loader_survives);
    tcase_add_loop_test(tests, a_save_leaves_the_new_file_or_the_old, 0, 2);
}

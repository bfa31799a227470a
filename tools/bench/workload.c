#include "tools/bench/workload.h"

#include "tools/harness/random_tensor.h"
#include "tools/subject.h"

#include <string.h>

typedef struct Builder {
    const Benchmark *benchmark;
    const tn_workload_info *workload; /* NULL for a case */
    PreparedCall *prepared;
    tn_device device;
    Dims shape;
    int64_t draws;
} Builder;

static bool is_given(const Request *request, const char *name) {
    for (int i = 0; i < request->argument_count; i++)
        if (strcmp(request->arguments[i].name.chars, name) == 0) return true;
    return false;
}

static void note_argument(PreparedCall *prepared, Assignment argument) {
    label_append(&prepared->arguments, "%s%s=%s", *prepared->arguments.chars ? " " : "",
                 argument.name.chars, argument.value);
}

static Fill fill_for(tn_argument_role role) {
    switch (role) {
    case TN_ROLE_POSITIVE:
    case TN_ROLE_STATISTICS: return POSITIVE;
    case TN_ROLE_NEAR_ONE: return NEAR_ONE;
    case TN_ROLE_WEIGHTS: return SMALL;
    case TN_ROLE_PROBABILITIES: return PROBABILITIES;
    case TN_ROLE_MASK:
    case TN_ROLE_INDICES: return BELOW;
    case TN_ROLE_NORMAL:
    case TN_ROLE_ACCUMULATOR:
    case TN_ROLE_INT8:
    case TN_ROLE_SIZES:
    case TN_ROLE_FIXED: break;
    }
    return NORMAL;
}

static tn_dtype dtype_for(tn_argument_role role, tn_dtype dtype) {
    switch (role) {
    case TN_ROLE_STATISTICS: return tn_dtype_describe(dtype)->opmath;
    case TN_ROLE_ACCUMULATOR: return TN_FLOAT32;
    case TN_ROLE_MASK: return TN_BOOL;
    case TN_ROLE_INDICES: return TN_INT64;
    case TN_ROLE_INT8: return TN_INT8;
    case TN_ROLE_NORMAL:
    case TN_ROLE_POSITIVE:
    case TN_ROLE_NEAR_ONE:
    case TN_ROLE_WEIGHTS:
    case TN_ROLE_PROBABILITIES:
    case TN_ROLE_SIZES:
    case TN_ROLE_FIXED: break;
    }
    return dtype;
}

static void give_random(Builder *builder, const char *name, tn_argument_role role,
                        const Dims *dims) {
    const Draw draw = {fill_for(role), role == TN_ROLE_MASK ? 2 : builder->shape.sizes[0],
                       ++builder->draws};
    const tn_dtype dtype = dtype_for(role, builder->prepared->dtype);
    tn_tensor *tensor;
    check(random_tensor(&tensor, dims_ints(dims), dtype, builder->device, draw));
    give_tensor(builder->prepared->call, name, tensor);
}

static void give_text(const Builder *builder, const char *name, const char *text) {
    set_argument(builder->prepared->call, (Assignment){printable(name), text}, builder->device);
    check(tn_bundle_set_metadata(builder->prepared->texts, name, text));
}

static Dims dims_of(tn_ints sizes) {
    Dims dims = {.rank = sizes.count};
    for (int d = 0; d < sizes.count; d++)
        dims.sizes[d] = sizes.values[d];
    return dims;
}

/* Reads the notation of tn_workload_argument. */
static Dims argument_dims(const tn_workload_argument *argument, const Dims *shape) {
    Dims dims = {0};
    for (const char *size = argument->text; *size; size++) {
        if (*size == '*' || *size == '<') {
            dims = *shape;
            dims.rank -= *size == '<';
        } else if (*size == 'x') {
            dims.sizes[dims.rank - 1] *= *++size - '0';
        } else if (*size >= 'a') {
            dims.sizes[dims.rank++] = shape->sizes[*size == 'z' ? shape->rank - 1 : *size - 'a'];
        } else {
            dims.sizes[dims.rank++] = *size - '0';
        }
    }
    return dims;
}

/* A lone size is a shape too, except where the argument may be a number. */
static bool asks_for_random(Dims *dims, const tn_call *call, Assignment argument) {
    const tn_param_info *param = find_param(call, argument.name.chars);
    if (!param || (param->type > TN_PARAM_OPERAND && param->type != TN_PARAM_TENSORS)) return false;
    return parse_dims(dims, argument.value, "x") &&
           (dims->rank > 1 || param->type != TN_PARAM_OPERAND);
}

static tn_argument_role role_of(const tn_workload_info *workload, const char *name) {
    for (int i = 0; workload && i < workload->argument_count; i++)
        if (strcmp(workload->arguments[i].name, name) == 0) return workload->arguments[i].role;
    return TN_ROLE_NORMAL;
}

/* Gives the command line's arguments: either those that ask for random tensors, or the others. */
static void give_arguments(Builder *builder, bool random_ones) {
    const Request *request = builder->benchmark->request;
    tn_call *call = builder->prepared->call;
    for (int i = 0; i < request->argument_count; i++) {
        const Assignment argument = argument_of(builder->benchmark, i);
        const char *name = argument.name.chars;
        Dims dims;
        if (asks_for_random(&dims, call, argument) != random_ones) continue;
        if (random_ones)
            give_random(builder, name, role_of(builder->workload, name), &dims);
        else
            give_text(builder, name, argument.value);
    }
}

static void give_defaults(const Builder *builder) {
    for (int i = 0; i < builder->workload->argument_count; i++) {
        const tn_workload_argument *fixed = &builder->workload->arguments[i];
        if (fixed->role != TN_ROLE_FIXED || is_given(builder->benchmark->request, fixed->name))
            continue;
        give_text(builder, fixed->name, fixed->text);
        note_argument(builder->prepared, (Assignment){printable(fixed->name), fixed->text});
    }
}

/* Tensors that came from files take the benchmark's dtype, if it has one, and otherwise set it. */
static void choose_dtype(const Builder *builder) {
    PreparedCall *prepared = builder->prepared;
    const tn_dtype format = builder->benchmark->format;
    const tn_tensor *loaded = main_tensor(prepared->call);
    const tn_dtype usual =
        builder->workload && builder->workload->dtype ? builder->workload->dtype : TN_FLOAT32;
    const tn_dtype own = loaded ? tn_tensor_dtype(loaded) : usual;
    prepared->dtype = format == TN_TF32 ? TN_FLOAT32 : format ? format : own;
    for (Argument argument = {0};
         own != prepared->dtype && next_tensor(&argument, prepared->call);) {
        if (tn_tensor_dtype(argument.tensor) != own) continue;
        tn_tensor *converted = NULL;
        check(tn_to(NULL, &converted, argument.tensor, prepared->dtype));
        give_tensor(prepared->call, argument.name.chars, converted);
    }
}

/* If the user gave the first tensor, and it has the whole shape, the others follow its shape. */
static void follow_first_tensor(Builder *builder) {
    const tn_workload_argument *first = &builder->workload->arguments[0];
    const tn_tensor *given = tn_call_tensor(builder->prepared->call, first->name);
    if (given && strcmp(first->text, "*") == 0) builder->shape = dims_of(tn_tensor_shape(given));
}

static bool check_shape(const Builder *builder, Label *refusal) {
    const tn_workload_shape_info *wanted = builder->workload->shape;
    const int rank = builder->shape.rank;
    if (wanted->meaning ? rank == wanted->fewest_dims : rank >= wanted->fewest_dims) return true;
    label_append(refusal, "%s: the shape must ", builder->benchmark->subject->name);
    if (wanted->meaning)
        label_append(refusal, "be %s", wanted->meaning);
    else
        label_append(refusal, "have %d dims or more", wanted->fewest_dims);
    label_append(refusal, ", not '%s'", join_sizes(dims_ints(&builder->shape), "x").chars);
    return false;
}

/* Gives the arguments that follow from the shape, except those that the user gave. */
static bool give_sized_arguments(Builder *builder, Label *refusal) {
    const tn_workload_info *workload = builder->workload;
    const tn_workload_argument *first = workload->arguments;
    const Request *request = builder->benchmark->request;
    PreparedCall *prepared = builder->prepared;
    follow_first_tensor(builder);
    for (int i = 0; i < workload->argument_count; i++) {
        const tn_workload_argument *argument = &workload->arguments[i];
        if (argument->role == TN_ROLE_FIXED || is_given(request, argument->name)) continue;
        if (!check_shape(builder, refusal)) return false;
        const Dims dims = argument_dims(argument, &builder->shape);
        if (argument->role == TN_ROLE_SIZES)
            give_text(builder, argument->name, join_sizes(dims_ints(&dims), ",").chars);
        else
            give_random(builder, argument->name, argument->role, &dims);
    }
    if (!is_given(request, first->name))
        prepared->shape = join_sizes(dims_ints(&builder->shape), "x");
    if (first->role == TN_ROLE_SIZES && !is_given(request, "dtype"))
        give_text(builder, "dtype", tn_dtype_name(prepared->dtype));
    return true;
}

bool prepare_benchmark(PreparedCall *prepared, Label *refusal, const Benchmark *benchmark,
                       tn_device device) {
    const Request *request = benchmark->request;
    Builder builder = {benchmark, .prepared = prepared, .device = device,
                       .shape = benchmark->shape};
    *prepared = (PreparedCall){0};
    check(tn_context_create(&prepared->context));
    check(tn_bundle_create(&prepared->texts));
    if (names_an_op(benchmark->subject->name)) {
        check(tn_call_create(&prepared->call, benchmark->subject->name));
        builder.workload = tn_call_op(prepared->call)->workload;
        const tn_workload_shape_info *usual = builder.workload->shape;
        const bool on_gpu = benchmark->device.type == TN_DEVICE_CUDA;
        if (benchmark->shape.rank == 0)
            builder.shape = dims_of(on_gpu ? usual->on_gpu : usual->on_host);
        give_defaults(&builder);
    } else {
        apply_benchmark_settings(prepared->context,
                                 benchmark); /* loading heeds element_allowance */
        check(tn_case_load(prepared->context, &prepared->call, benchmark->subject->name, device));
    }
    prepared->settings = apply_benchmark_settings(prepared->context, benchmark);
    for (int i = 0; i < request->argument_count; i++)
        note_argument(prepared, argument_of(benchmark, i));

    tn_call *call = prepared->call;
    check(tn_call_set_device(call, device));
    give_arguments(&builder, false);
    /* A shape on the command line is meant, however large. What a file holds may not be. */
    if (main_tensor(call)) check(tn_call_set_trusted(call, false));
    choose_dtype(&builder);
    give_arguments(&builder, true);
    if (builder.workload && !give_sized_arguments(&builder, refusal)) return false;

    for (Argument argument = {0}; benchmark->has_layout && next_tensor(&argument, call);)
        give_tensor(call, argument.name.chars, laid_out(argument.tensor, benchmark->layout));
    if (!*prepared->shape.chars && main_tensor(call))
        prepared->shape = join_sizes(tn_tensor_shape(main_tensor(call)), "x");
    return true;
}

void release_prepared(PreparedCall *prepared) {
    tn_call_release(prepared->call);
    tn_bundle_release(prepared->texts);
    tn_context_release(prepared->context);
}

void add_updated_arguments(Outputs *outputs, const tn_call *call) {
    for (Argument argument = {0}; next_tensor(&argument, call);)
        if (tn_call_updates(call, argument.name.chars))
            outputs->tensors[outputs->count++] = tn_tensor_retain(argument.tensor);
}

tn_status run_for_outputs(Outputs *outputs, const tn_context *context, const tn_call *call) {
    *outputs = (Outputs){.count = tn_call_op(call)->result_count};
    const tn_status status = tn_call_run(context, outputs->tensors, call);
    if (status == TN_OK) add_updated_arguments(outputs, call);
    return status;
}

void release_outputs(Outputs *outputs) {
    for (int i = 0; i < outputs->count; i++)
        tn_tensor_release(outputs->tensors[i]);
}

#include "tools/bench/trial.h"

#include "tools/bench/recipes.h"
#include "tools/subject.h"

#include <string.h>

typedef struct Builder {
    const Trial *trial;
    const Recipe *recipe; /* NULL for a case */
    Prepared *prepared;
    tn_device device;
    Dims shape;
    int64_t draws;
} Builder;

static bool is_given(const Request *request, const char *name) {
    for (int i = 0; i < request->argument_count; i++)
        if (strcmp(request->arguments[i].name.chars, name) == 0) return true;
    return false;
}

static void note_argument(Prepared *prepared, Assignment argument) {
    label_append(&prepared->arguments, "%s%s=%s", *prepared->arguments.chars ? " " : "",
                 argument.name.chars, argument.value);
}

static void give_random(Builder *builder, const Operand *operand, const Dims *dims) {
    const tn_dtype dtype = builder->prepared->dtype;
    const tn_dtype dtypes[] = {[VALUES] = dtype,
                               [STATISTICS] = tn_dtype_describe(dtype)->opmath,
                               [TOTALS] = TN_FLOAT32,
                               [MASK] = TN_BOOL,
                               [INDICES] = TN_INT64};
    const Draw draw = {operand->fill, operand->role == MASK ? 2 : builder->shape.sizes[0],
                       ++builder->draws};
    give_tensor(builder->prepared->call, operand->name,
                random_tensor(dims_ints(dims), dtypes[operand->role], builder->device, draw));
}

/* A lone size is a shape too, except where the argument may be a number. */
static bool asks_for_random(Dims *dims, const tn_call *call, Assignment argument) {
    const tn_param_info *param = find_param(call, argument.name.chars);
    if (!param || (param->type > TN_PARAM_OPERAND && param->type != TN_PARAM_TENSORS)) return false;
    return parse_dims(dims, argument.value, "x") &&
           (dims->rank > 1 || param->type != TN_PARAM_OPERAND);
}

static Operand operand_named(const Recipe *recipe, const char *name) {
    for (int i = 0; recipe && i < MOST_OPERANDS && recipe->operands[i].name; i++)
        if (strcmp(recipe->operands[i].name, name) == 0) return recipe->operands[i];
    return (Operand){name, .role = VALUES};
}

/* Either those that are shapes of random tensors, or the others. */
static void give_arguments(Builder *builder, bool random_ones) {
    const Request *request = builder->trial->request;
    tn_call *call = builder->prepared->call;
    for (int i = 0; i < request->argument_count; i++) {
        const Assignment *argument = &request->arguments[i];
        Dims dims;
        if (asks_for_random(&dims, call, *argument) != random_ones) continue;
        if (random_ones) {
            const Operand operand = operand_named(builder->recipe, argument->name.chars);
            give_random(builder, &operand, &dims);
        } else {
            set_argument(call, *argument, builder->device);
        }
    }
}

static void give_defaults(const Builder *builder) {
    for (int i = 0; i < MOST_DEFAULTS && builder->recipe->defaults[i]; i++) {
        const Assignment argument = parse_assignment(builder->recipe->defaults[i]);
        if (is_given(builder->trial->request, argument.name.chars)) continue;
        set_argument(builder->prepared->call, argument, builder->device);
        note_argument(builder->prepared, argument);
    }
}

/* Tensors that came from files take the trial's dtype, if it has one, and otherwise set it. */
static void settle_dtype(const Builder *builder) {
    Prepared *prepared = builder->prepared;
    const tn_dtype format = builder->trial->format;
    const tn_tensor *loaded = main_tensor(prepared->call);
    const tn_dtype usual =
        builder->recipe && builder->recipe->dtype ? builder->recipe->dtype : TN_FLOAT32;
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

/* The other operands follow the first, if that is given and has the whole shape. */
static void follow_first_operand(Builder *builder) {
    const Operand *first = &builder->recipe->operands[0];
    const tn_tensor *given = tn_call_tensor(builder->prepared->call, first->name);
    if (!given || strcmp(first->sizes, "*") != 0) return;
    const tn_ints shape = tn_tensor_shape(given);
    builder->shape.rank = shape.count;
    for (int d = 0; d < shape.count; d++)
        builder->shape.sizes[d] = shape.values[d];
}

static bool give_operands(Builder *builder, Label *refusal) {
    const Recipe *recipe = builder->recipe;
    const Request *request = builder->trial->request;
    Prepared *prepared = builder->prepared;
    follow_first_operand(builder);
    const Label shape = join_sizes(dims_ints(&builder->shape), "x");
    for (const Operand *operand = recipe->operands;
         operand < recipe->operands + MOST_OPERANDS && operand->name; operand++) {
        if (is_given(request, operand->name)) continue;
        if (!suits_shape(recipe, &builder->shape)) {
            label_append(refusal, "%s: the shape must ", builder->trial->subject);
            if (recipe->shapes->meaning)
                label_append(refusal, "be %s", recipe->shapes->meaning);
            else
                label_append(refusal, "have %d dims or more", recipe->shapes->fewest_dims);
            label_append(refusal, ", not '%s'", shape.chars);
            return false;
        }
        const Dims dims = operand_dims(operand, &builder->shape);
        if (operand->role == SIZES)
            check(tn_call_set(prepared->call, operand->name,
                              join_sizes(dims_ints(&dims), ",").chars));
        else
            give_random(builder, operand, &dims);
    }
    if (!is_given(request, recipe->operands[0].name)) prepared->shape = shape;
    if (recipe->operands[0].role == SIZES && !is_given(request, "dtype"))
        check(tn_call_set(prepared->call, "dtype", tn_dtype_name(prepared->dtype)));
    return true;
}

bool prepare_trial(Prepared *prepared, Label *refusal, const Trial *trial, tn_device device) {
    const Request *request = trial->request;
    Builder builder = {trial, .prepared = prepared, .device = device, .shape = trial->shape};
    *prepared = (Prepared){0};
    check(tn_context_create(&prepared->context));
    if (names_an_op(trial->subject)) {
        check(tn_call_create(&prepared->call, trial->subject));
        builder.recipe = find_recipe(trial->subject);
        if (trial->shape.rank == 0)
            builder.shape = trial->device.type == TN_DEVICE_CUDA ? builder.recipe->shapes->on_gpu
                                                                 : builder.recipe->shapes->on_host;
        give_defaults(&builder);
    } else {
        apply_trial_settings(prepared->context, trial); /* loading heeds element_allowance */
        check(tn_case_load(prepared->context, &prepared->call, trial->subject, device));
    }
    prepared->settings = apply_trial_settings(prepared->context, trial);
    for (int i = 0; i < request->argument_count; i++)
        note_argument(prepared, request->arguments[i]);

    tn_call *call = prepared->call;
    check(tn_call_set_device(call, device));
    give_arguments(&builder, false);
    /* A shape on the command line is meant, however large. What a file holds may not be. */
    if (main_tensor(call)) check(tn_call_set_trusted(call, false));
    settle_dtype(&builder);
    give_arguments(&builder, true);
    if (builder.recipe && !give_operands(&builder, refusal)) return false;

    for (Argument argument = {0}; trial->has_layout && next_tensor(&argument, call);)
        give_tensor(call, argument.name.chars, laid_out(argument.tensor, trial->layout));
    if (!*prepared->shape.chars && main_tensor(call))
        prepared->shape = join_sizes(tn_tensor_shape(main_tensor(call)), "x");
    return true;
}

void release_prepared(Prepared *prepared) {
    tn_call_release(prepared->call);
    tn_context_release(prepared->context);
}

tn_status run_for_outputs(Outputs *outputs, const tn_context *context, const tn_call *call) {
    *outputs = (Outputs){.count = tn_call_op(call)->result_count};
    const tn_status status = tn_call_run(context, outputs->tensors, call);
    for (Argument argument = {0}; status == TN_OK && next_tensor(&argument, call);)
        if (tn_call_updates(call, argument.name.chars))
            outputs->tensors[outputs->count++] = tn_tensor_retain(argument.tensor);
    return status;
}

void release_outputs(Outputs *outputs) {
    for (int i = 0; i < outputs->count; i++)
        tn_tensor_release(outputs->tensors[i]);
}

void run_prepared(const void *prepared) {
    const Prepared *own = prepared;
    Outputs results = {.count = tn_call_op(own->call)->result_count};
    check(tn_call_run(own->context, results.tensors, own->call));
    release_outputs(&results);
}

/* The line of PyTorch that closes the gap: the cheapest that does so when both sides run with it.
 */
#include "tools/explain/side.h"

#include <string.h>

static const struct Remedy {
    const char *line;
    const char *words;
    tn_dtype only_for;
    bool on_gpu_only, contiguous;
    tn_dtype widened;
} remedies[] = {
    {"torch.backends.cuda.matmul.allow_tf32 = False", "plan.tf32=off", TN_FLOAT32,
     .on_gpu_only = true},
    {"torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
     "plan.partial_sums=wide", TN_FLOAT16, .on_gpu_only = true},
    {"torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
     "plan.partial_sums=wide", TN_BFLOAT16, .on_gpu_only = true},
    {"torch.backends.cudnn.enabled = False", "cudnn=false", .on_gpu_only = true},
    {"x = x.contiguous()", .contiguous = true},
    {"x = x.float()  # each input; cast the result back", .only_for = TN_FLOAT16,
     .widened = TN_FLOAT32},
    {"x = x.float()  # each input; cast the result back", .only_for = TN_BFLOAT16,
     .widened = TN_FLOAT32},
    {"x = x.double()  # each input; cast the result back", .widened = TN_FLOAT64},
};

static Setup remedied(Study *study, const Side *side, const struct Remedy *remedy) {
    Setup setup = side->setup;
    setup.contiguous = remedy->contiguous;
    setup.widened = remedy->widened;
    if (!remedy->words || device_of(study, &setup).type != TN_DEVICE_SIM) return setup;
    if (setup.plan && strncmp(remedy->words, "plan.", strlen("plan.")) ==
                          0) { /* a found plan has the last word */
        Label field = {""};
        const char *name = remedy->words + strlen("plan.");
        tn_plan *plan = new_plan(study, setup.plan);
        label_append(&field, "%.*s", (int)strcspn(name, "="), name);
        require(study, tn_plan_set(plan, field.chars, strchr(name, '=') + 1));
        setup.plan = plan;
    }
    return with_setting(setup, remedy->words);
}

/* Whether the remedy could change anything, so that costly runs are spared. */
static bool applies(Study *study, const struct Remedy *remedy, const Side sides[2],
                    const tn_call *call, const Truth *truth) {
    if (remedy->only_for && tn_dtype_describe(remedy->only_for) != truth->formats[0]) return false;
    bool found =
        remedy->widened && truth->formats[0]->kind == TN_KIND_FLOAT && truth->formats[0]->size < 8;
    const char *name;
    for (int i = 0; remedy->contiguous && (name = next_floating_input(call, &i));)
        found |= !tn_tensor_is_contiguous(tn_call_tensor(call, name), TN_CONTIGUOUS);
    for (int s = 0; remedy->words && s < 2; s++) {
        const tn_plan *plan = sides[s].plan;
        if (device_of(study, &sides[s].setup).type != TN_DEVICE_SIM || !plan) continue;
        const bool is_loose =
            remedy->only_for == TN_FLOAT32
                ? tn_plan_has(plan, "tf32") && strcmp(plan_value(plan, "tf32").chars, "off") != 0
                : strcmp(plan_value(plan, "partial_sums").chars, "rounded") == 0;
        found |= remedy->only_for
                     ? is_loose
                     : strncmp(plan_value(plan, "formula").chars, "cudnn", strlen("cudnn")) == 0;
    }
    return found;
}

static void cast_back(Study *study, Outcome *outcome, const Outcome *model) {
    for (Output *output = outcome->outputs; output < outcome->outputs + outcome->count; output++) {
        const Output *original = output_named(model, &output->name);
        if (!original || output->dtype == original->dtype) continue;
        void *values = (void *)(output->floats ? (const void *)output->floats : output->doubles);
        tn_tensor **wide = new_tensor_slot(study), **narrow = new_tensor_slot(study);
        require(study, tn_wrap(wide, values, TN_INTS(output->count), TN_NO_INTS,
                               output->floats ? TN_FLOAT32 : TN_FLOAT64, tn_cpu(), NULL, NULL));
        require(study, tn_to(NULL, narrow, *wide, original->dtype));
        require(study, tn_copy(NULL, *wide, *narrow));
    }
}

/* The distance that is left, or infinity if a side refuses. */
static double gap_with(Study *study, const Truth *truth, const Side sides[2],
                       const struct Remedy *remedy, const Outcome *model) {
    const Mark mark = mark_holdings(study);
    Outcome outcomes[2];
    bool ran = true;
    for (int s = 0; ran && s < 2; s++) {
        const Setup setup = remedied(study, &sides[s], remedy);
        ran = try_setup(study, &outcomes[s], &setup);
        if (ran) cast_back(study, &outcomes[s], model);
    }
    const double distance =
        ran ? distance_between(truth, &outcomes[0], &outcomes[1]) : (double)INFINITY;
    drop_since(study, mark);
    return distance;
}

void find_advice(Study *study, Explanation *explanation, const Truth *truth, const Side sides[2]) {
    const double worthwhile = 4;
    const tn_call *call = prepare(study, &exact_setup).call;
    const bool is_convolution = strncmp(tn_call_op(call)->name, "conv", strlen("conv")) == 0;
    const Outcome *model = &sides[sides[0].is_observed].outcome;
    for (const struct Remedy *remedy = remedies; remedy < remedies + COUNT_OF(remedies); remedy++) {
        if (!applies(study, remedy, sides, call, truth)) continue;
        announce(study, remedy->line);
        const double left = gap_with(study, truth, sides, remedy, model);
        if (left * worthwhile > explanation->gap.distance) continue;
        label_append(&explanation->advice, "%s",
                     is_convolution && remedy == remedies
                         ? "torch.backends.cudnn.allow_tf32 = False"
                         : remedy->line);
        const bool is_sure = explanation->sides[0].fidelity == TN_VERIFIED &&
                             explanation->sides[1].fidelity == TN_VERIFIED;
        if (left == 0)
            label_append(&explanation->advice_effect,
                         "Simulated with it, the two sides have the same bits%s.",
                         is_sure ? "" : "; the real kernels may still differ in the last ones");
        else
            label_append(&explanation->advice_effect,
                         "Simulated with it, the gap is %.*f times smaller.",
                         explanation->gap.distance / left < 10, explanation->gap.distance / left);
        return;
    }
    label_append(&explanation->advice_effect,
                 "No PyTorch switch closes this gap. Within `with tenon.portable():` every device "
                 "has the same bits.");
}

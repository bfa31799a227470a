/* The line of PyTorch that closes the gap: the cheapest that does so when both sides run with it.
 */
#include "tools/explain/side.h"

typedef enum RemedyKind {
    REMEDY_TF32_OFF,
    REMEDY_WIDE_SPLIT_K,
    REMEDY_WIDE_ACCUMULATOR,
    REMEDY_CUDNN_OFF,
    REMEDY_CONTIGUOUS,
    REMEDY_FLOAT32,
    REMEDY_FLOAT64,
    REMEDY_PORTABLE,
    REMEDY_KINDS
} RemedyKind;

/* A line, and what it does to a side. */
typedef struct Remedy {
    Label line;                /* empty if it could change nothing here */
    Label gpu_setting;         /* NAME=VALUE */
    const char *field, *value; /* what that makes of a plan that was found or given */
    tn_dtype widened;
    bool contiguous, portable;
} Remedy;

typedef struct Consultation {
    Study *study;
    const Truth *truth;
    const Side *sides;
    const tn_call *call;
} Consultation;

static bool is_gpu(const Consultation *c, const Side *side) {
    return device_of(c->study, &side->setup).type == TN_DEVICE_SIM;
}

static bool a_gpu_plan_has(const Consultation *c, const char *field, const char *prefix) {
    for (const Side *side = c->sides; side < c->sides + 2; side++)
        if (is_gpu(c, side) &&
            strncmp(plan_value(side->plan, field).chars, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

/* "x, weight = x.float(), weight.float()", of the inputs that the remedy changes. The first input
 * is x, and the others have PyTorch's names. */
static Label conversion_line(const Consultation *c, const Remedy *remedy, const char *method) {
    Label line = {""}, values = {""};
    const char *name;
    for (int i = 0, place = 0; (name = next_floating_input(c->call, &i)); place++) {
        const tn_tensor *input = tn_call_tensor(c->call, name);
        if (remedy->contiguous ? tn_tensor_is_contiguous(input, TN_CONTIGUOUS)
                               : !is_narrower(tn_tensor_dtype(input), remedy->widened))
            continue;
        const char *comma = line.chars[0] ? ", " : "", *variable = place == 0 ? "x" : name;
        label_append(&line, "%s%s", comma, variable);
        label_append(&values, "%s%s.%s()", comma, variable, method);
    }
    if (line.chars[0])
        label_append(&line, " = %s%s", values.chars,
                     remedy->widened ? "  # and cast the result back" : "");
    return line;
}

/* A matmul's allow_tf32 also sets its fp32_precision. cuDNN's leaves that to be inherited. */
static const char *tf32_line(const Study *study) {
    return is_convolution(study) ? "torch.backends.cudnn.allow_tf32 = False; "
                                   "torch.backends.cudnn.fp32_precision = \"ieee\""
                                 : "torch.backends.cuda.matmul.allow_tf32 = False";
}

static Remedy remedy_of(const Consultation *c, RemedyKind kind) {
    const tn_dtype_info *format = c->truth->formats[0];
    const bool is_matmul = !is_convolution(c->study) && !is_attention(c->study);
    Remedy remedy = {0};
    switch (kind) {
    case REMEDY_TF32_OFF:
        if (!a_gpu_plan_has(c, "tf32", "nearest") && !a_gpu_plan_has(c, "tf32", "truncated")) break;
        remedy = (Remedy){.field = "tf32", .value = "off"};
        label_append(&remedy.gpu_setting, "%s=false", tf32_setting(c->study));
        label_append(&remedy.line, "%s", tf32_line(c->study));
        break;
    case REMEDY_WIDE_SPLIT_K:
        if (!is_matmul || format->size != 2 || !a_gpu_plan_has(c, "partial_sums", "rounded")) break;
        remedy =
            (Remedy){{""}, {"reduced_precision_reduction=false"}, "partial_sums", .value = "wide"};
        label_append(&remedy.line,
                     "torch.backends.cuda.matmul.allow_%s_reduced_precision_reduction = False",
                     format == tn_dtype_describe(TN_FLOAT16) ? "fp16" : "bf16");
        break;
    case REMEDY_WIDE_ACCUMULATOR:
        if (!a_gpu_plan_has(c, "slices", "") || !a_gpu_plan_has(c, "accumulator", "float16")) break;
        remedy = (Remedy){{"torch.backends.cuda.matmul.allow_fp16_accumulation = False"},
                          .gpu_setting = {"fp16_accumulation=false"}};
        break;
    case REMEDY_CUDNN_OFF:
        if (!a_gpu_plan_has(c, "formula", "cudnn")) break;
        remedy = (Remedy){{"torch.backends.cudnn.enabled = False"}, .gpu_setting = {"cudnn=false"}};
        break;
    case REMEDY_CONTIGUOUS:
        remedy.contiguous = true;
        remedy.line = conversion_line(c, &remedy, "contiguous");
        break;
    case REMEDY_FLOAT32:
    case REMEDY_FLOAT64:
        if (format->kind != TN_KIND_FLOAT) break;
        remedy.widened = kind == REMEDY_FLOAT32 ? TN_FLOAT32 : TN_FLOAT64;
        remedy.line = conversion_line(c, &remedy, kind == REMEDY_FLOAT32 ? "float" : "double");
        break;
    case REMEDY_PORTABLE:
        remedy =
            (Remedy){{"with tenon.portable(): ...  # make the call in here"}, .portable = true};
        break;
    case REMEDY_KINDS: break;
    }
    return remedy;
}

static Setup remedied(const Consultation *c, const Side *side, const Remedy *remedy) {
    Setup setup = side->setup;
    setup.contiguous = remedy->contiguous;
    setup.widened = remedy->widened;
    if (remedy->portable && device_of(c->study, &setup).type != TN_DEVICE_EXACT)
        return setup_of("cpu,profile=portable%s", side == c->sides ? "" : ",isa=scalar,threads=1");
    if (!remedy->gpu_setting.chars[0] || !is_gpu(c, side)) return setup;
    setup = with_setting(setup, remedy->gpu_setting.chars);
    if (remedy->field) {
        tn_plan *plan = new_plan(c->study, setup.plan);
        require(c->study, tn_plan_set(plan, remedy->field, remedy->value));
        setup.plan = plan;
    }
    return setup;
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
static double gap_with(const Consultation *c, const Remedy *remedy) {
    const Mark mark = mark_holdings(c->study);
    Outcome outcomes[2];
    bool ran = true;
    for (int s = 0; ran && s < 2; s++) {
        const Setup setup = remedied(c, &c->sides[s], remedy);
        ran = try_setup(c->study, &outcomes[s], &setup);
        if (ran) cast_back(c->study, &outcomes[s], &c->sides[c->sides[0].is_observed].outcome);
    }
    double distance =
        ran ? distance_between(c->truth, &outcomes[0], &outcomes[1]) : (double)INFINITY;
    drop_since(c->study, mark);
    /* A stand-in runs for a side that no plan fits. What it misses of that side stays, unless the
     * remedy replaces the side's arithmetic altogether. */
    for (int s = 0; s < 2 && !remedy->widened && !remedy->portable; s++)
        distance = hypot(distance, c->sides[s].misfit);
    return distance;
}

static Label describe_effect(const Explanation *explanation, const Remedy *remedy, double left) {
    const bool is_sure = remedy->portable || (explanation->sides[0].fidelity == TN_VERIFIED &&
                                              explanation->sides[1].fidelity == TN_VERIFIED);
    Label effect = {""};
    if (remedy->portable) label_append(&effect, "No PyTorch switch closes this gap. ");
    if (left == 0)
        label_append(&effect, "Simulated with %s, the two sides have the same bits%s.",
                     remedy->portable ? "this block" : "it",
                     is_sure ? "" : "; the real kernels may still differ in the last ones");
    else
        label_append(&effect, "Simulated with %s, the gap is %.*f times smaller.",
                     remedy->portable ? "this block" : "it", explanation->gap.distance / left < 10,
                     explanation->gap.distance / left);
    return effect;
}

void find_advice(Study *study, Explanation *explanation, const Truth *truth, const Side sides[2]) {
    const double worthwhile = 4;
    const Consultation consultation = {study, truth, sides, prepare(study, &exact_setup).call};
    for (RemedyKind kind = 0; kind < REMEDY_KINDS; kind++) {
        const Remedy remedy = remedy_of(&consultation, kind);
        if (!remedy.line.chars[0]) continue;
        announce(study, remedy.line.chars);
        const double left = gap_with(&consultation, &remedy);
        if (left * worthwhile > explanation->gap.distance) continue;
        explanation->advice = remedy.line;
        explanation->advice_effect = describe_effect(explanation, &remedy, left);
        return;
    }
    label_append(&explanation->advice_effect, "Nothing that was tried closes this gap.");
}

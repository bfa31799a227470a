/* Advice for one op: the first remedy that closes the gap when both sides run with it. */
#include "tools/explain/remedies.h"
#include "tools/explain/side.h"

typedef struct Consultation {
    Study *study;
    const Truth *truth;
    const ComparedSide *sides;
    const tn_call *call;
} Consultation;

static bool is_gpu(const Consultation *c, const ComparedSide *side) {
    return device_of(c->study, &side->setup).type == TN_DEVICE_SIM;
}

static bool are_on_one_gpu(const Consultation *c) {
    return is_gpu(c, &c->sides[0]) && is_gpu(c, &c->sides[1]) &&
           device_of(c->study, &c->sides[0].setup).index ==
               device_of(c->study, &c->sides[1].setup).index;
}

static bool is_block(const Remedy *remedy) {
    return remedy->kind == REMEDY_INVARIANT || remedy->kind == REMEDY_PORTABLE;
}

/* Any other op counts as a matmul here, and its plan then shows whether a flag is at work. */
static RemedyScope scope_of(const Study *study) {
    if (is_convolution(study)) return SCOPE_CONVOLUTION;
    if (is_attention(study)) return SCOPE_ATTENTION;
    if (is_recurrent(study)) return SCOPE_RNN;
    return strstr(study->op, "batch_norm") ? SCOPE_BATCH_NORM : SCOPE_MATMUL;
}

static bool is_at_work(const Consultation *c, const Remedy *flag) {
    if (flag->scope == SCOPE_ATOMICS) return c->sides[0].races || c->sides[1].races;
    const bool is_for_16_bits = flag->dtype && is_narrower(flag->dtype, TN_FLOAT32);
    if (!(flag->scope & scope_of(c->study)) ||
        (is_for_16_bits && c->truth->formats[0] != tn_dtype_describe(flag->dtype)))
        return false;
    for (const ComparedSide *side = c->sides; side < c->sides + 2; side++) {
        const Label value = plan_value(side->plan, flag->field);
        for (int i = 0; is_gpu(c, side) && i < COUNT_OF(flag->active) && flag->active[i]; i++)
            if (strncmp(value.chars, flag->active[i], strlen(flag->active[i])) == 0) return true;
    }
    return false;
}

/* A remedy as it is written for this call. */
typedef struct Proposal {
    Label line;      /* empty if the remedy could change nothing here */
    Label converted; /* the inputs that the line assigns to */
} Proposal;

static Label python_name(const tn_call *call, const Argument *argument) {
    if (argument->entry == 0) return argument->name;
    Label name = {""};
    label_append(&name, "%s[%d]", tn_op_param(tn_call_op(call), argument->param)->name,
                 argument->entry - 1);
    return name;
}

/* "x, weight = x.float(), weight.float()". The first input is x, and the others have PyTorch's
 * names. */
static Proposal propose_conversion(const Consultation *c, const Remedy *remedy,
                                   const char *method) {
    const bool widens = remedy->kind == REMEDY_WIDEN;
    Proposal proposal = {0};
    Label values = {""};
    Argument argument = {0};
    if (widens && c->truth->formats[0]->kind != TN_KIND_FLOAT) return proposal;
    for (int place = 0; next_floating_input(&argument, c->call); place++) {
        const tn_tensor *input = argument.tensor;
        if (widens ? !is_narrower(tn_tensor_dtype(input), remedy->dtype)
                   : tn_tensor_is_contiguous(input, TN_CONTIGUOUS))
            continue;
        const Label name = python_name(c->call, &argument);
        const char *comma = values.chars[0] ? ", " : "", *variable = place == 0 ? "x" : name.chars;
        label_append(&proposal.converted, "%s%s", comma, variable);
        label_append(&values, "%s%s.%s", comma, variable, method);
    }
    if (values.chars[0])
        label_append(&proposal.line, "%s = %s%s", proposal.converted.chars, values.chars,
                     widens ? "  # and cast the result back" : "");
    return proposal;
}

static Proposal propose(const Consultation *c, const Remedy *remedy) {
    const char *code = remedy_code(remedy, TF32_BY_UNKNOWN_API);
    Proposal proposal = {0};
    switch (remedy->kind) {
    case REMEDY_FLAG:
    case REMEDY_LIBRARY:
        if (is_at_work(c, remedy)) label_append(&proposal.line, "%s", code);
        break;
    case REMEDY_CONTIGUOUS:
    case REMEDY_WIDEN: return propose_conversion(c, remedy, code);
    case REMEDY_INVARIANT:
    case REMEDY_PORTABLE:
        if (remedy->kind == REMEDY_PORTABLE || are_on_one_gpu(c))
            label_append(&proposal.line, "with %s: ...  # make the call in here", code);
        break;
    }
    return proposal;
}

static Setup with_flag_off(Study *study, Setup setup, const Remedy *flag) {
    label_append(&setup.words, ",%s=false", flag->setting);
    if (flag->inactive) { /* a plan that was found or given would overrule the setting */
        tn_plan *plan = new_plan(study, setup.plan);
        require(study, tn_plan_set(plan, flag->field, flag->inactive));
        setup.plan = plan;
    }
    return setup;
}

static Setup remedied(const Consultation *c, const ComparedSide *side, const Remedy *remedy) {
    Setup setup = side->setup;
    const char *other_way = side == c->sides ? "" : ",isa=scalar,threads=1";
    switch (remedy->kind) {
    case REMEDY_FLAG:
    case REMEDY_LIBRARY:
        return is_gpu(c, side) || side->races ? with_flag_off(c->study, setup, remedy) : setup;
    case REMEDY_CONTIGUOUS: setup.contiguous = true; break;
    case REMEDY_WIDEN: setup.widened = remedy->dtype; break;
    case REMEDY_INVARIANT:
        return setup_of("%.*s,profile=invariant%s", (int)strcspn(setup.words.chars, ","),
                        setup.words.chars, other_way);
    case REMEDY_PORTABLE:
        if (device_of(c->study, &setup).type == TN_DEVICE_EXACT) break;
        return setup_of("cpu,profile=portable%s", other_way);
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

/* A stand-in runs for a side that no plan fits. What it misses of that side stays in the gap,
 * unless the remedy replaces the arithmetic that this comes from. */
static bool removes_misfit(const Remedy *remedy, const ComparedSide *side) {
    if (remedy->scope == SCOPE_ATOMICS) return side->races;
    if (remedy->kind == REMEDY_FLAG)
        return side->sums_in_half && strcmp(remedy->field, "accumulator") == 0;
    return remedy->kind == REMEDY_WIDEN || is_block(remedy);
}

/* The distance that is left, or infinity if a side refuses. PyTorch's deterministic mode refuses
 * the kernels that would still race. */
static double gap_with(const Consultation *c, const Remedy *remedy) {
    const Mark mark = mark_holdings(c->study);
    Outcome outcomes[2];
    bool ran = true;
    for (int s = 0; ran && s < 2; s++) {
        const Setup setup = remedied(c, &c->sides[s], remedy);
        ran = try_setup(c->study, &outcomes[s], &setup) &&
              !(remedy->scope == SCOPE_ATOMICS && outcomes[s].races);
        if (ran) cast_back(c->study, &outcomes[s], &c->sides[c->sides[0].is_observed].outcome);
    }
    double distance =
        ran ? distance_between(c->truth, &outcomes[0], &outcomes[1]) : (double)INFINITY;
    drop_since(c->study, mark);
    for (const ComparedSide *side = c->sides; side < c->sides + 2; side++)
        if (!removes_misfit(remedy, side)) distance = hypot(distance, side->misfit);
    return distance;
}

static Label describe_effect(const Explanation *explanation, const Remedy *remedy, double left) {
    const char *subject = is_block(remedy) ? "this block" : "it";
    const bool is_sure = is_block(remedy) || (explanation->sides[0].fidelity == TN_VERIFIED &&
                                              explanation->sides[1].fidelity == TN_VERIFIED);
    Label effect = {""};
    if (remedy->kind == REMEDY_PORTABLE)
        label_append(&effect, "No PyTorch switch closes this gap. ");
    if (remedy->scope == SCOPE_ATOMICS)
        label_append(&effect, "With it, every run has the same bits. ");
    if (left > 0 && !remedy_helps(explanation->gap.distance, left))
        label_append(&effect, "Simulated with it, the two sides still differ by rounding.");
    else if (left == 0)
        label_append(&effect, "Simulated with %s, the two sides have the same bits%s.", subject,
                     is_sure ? "" : "; the real kernels may still differ in the last ones");
    else
        label_append(&effect, "Simulated with %s, the gap is %.*f times smaller.", subject,
                     explanation->gap.distance / left < 10, explanation->gap.distance / left);
    return effect;
}

/* Ending a race is worth it even where the repeatable order is not the other side's. */
static bool is_worth_advising(const Explanation *explanation, const Remedy *remedy, double left) {
    const bool ends_race = remedy->scope == SCOPE_ATOMICS && isfinite(left) &&
                           explanation->cause_count > 0 &&
                           strcmp(explanation->causes[0].name, NONDETERMINISM) == 0;
    return ends_race || remedy_helps(explanation->gap.distance, left);
}

void find_advice(Study *study, Explanation *explanation, const Truth *truth,
                 const ComparedSide sides[2]) {
    const Consultation consultation = {study, truth, sides, prepare(study, &exact_setup).call};
    const Remedy *remedy;
    for (int i = 0; (remedy = remedy_at(i)); i++) {
        const Proposal proposal = propose(&consultation, remedy);
        if (!proposal.line.chars[0]) continue;
        announce(study, proposal.line.chars);
        const double left = gap_with(&consultation, remedy);
        if (!is_worth_advising(explanation, remedy, left)) continue;
        explanation->advice = proposal.line;
        explanation->advice_effect = describe_effect(explanation, remedy, left);
        explanation->converted = proposal.converted;
        return;
    }
    if (explanation->gap.differing) label_append(&explanation->advice_effect, NO_REMEDY_HELPS);
}

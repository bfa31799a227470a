#include "tools/explain/side.h"
#include "tools/explain/spread.h"

#include <string.h>

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {"identical", "rounding", "range", "fault"};
    return names[verdict];
}

const char *closer_name(Closer closer) {
    static const char *const names[] = {"a", "b", "tie"};
    return names[closer];
}

/* All that is known of the call before its sides are looked at. */
typedef struct Ground {
    Outcome defaults[2];
    Truth truth;
    bool is_cast, has_extreme_inputs;
} Ground;

static const Setup *default_setup(int side) {
    return side == 0 ? &default_cpu : &default_gpu;
}

/* Its squares, or their sum, would leave the range of what it is computed in. */
static bool is_extreme(Study *study, const tn_tensor *input) {
    tn_tensor **norm = new_tensor_slot(study);
    const tn_dtype_info *range =
        tn_dtype_describe(tn_dtype_describe(tn_tensor_dtype(input))->opmath);
    double largest;
    if (tn_tensor_numel(input) == 0) return false;
    require(study,
            tn_vector_norm(NULL, norm, input, (double)INFINITY, TN_NO_INTS, false, TN_NO_DTYPE));
    require(study, tn_to_host(NULL, &largest, sizeof largest, *norm, TN_FLOAT64));
    return largest > sqrt(range->highest / (double)tn_tensor_numel(input)) ||
           (largest > 0 && largest < sqrt(range->smallest_normal));
}

static void study_call(Study *study, Explanation *explanation, Ground *ground) {
    const Mark mark = mark_holdings(study);
    const tn_call *call = prepare(study, &default_cpu).call;
    const char *op = tn_call_op(call)->name, *name;
    label_append(&explanation->call, "%s", op);
    for (int i = 0, shown = 0; (name = next_floating_input(call, &i)); shown++) {
        const tn_tensor *input = tn_call_tensor(call, name);
        ground->has_extreme_inputs |= is_extreme(study, input);
        if (shown == 0 || (shown == 1 && tn_tensor_shape(input).count > 1))
            label_append(&explanation->call, "%s%s", shown ? " and " : " of ",
                         tensor_label(input).chars);
    }
    drop_since(study, mark);
    announce(study, "running on the CPU and on a simulated H100");
    for (int s = 0; s < 2; s++)
        ground->defaults[s] = run_setup(study, default_setup(s));
    ground->is_cast = strcmp(op, "to") == 0 && !is_floating(ground->defaults[0].outputs[0].dtype);
    announce(study, "computing the exact result");
    ground->truth = find_truth(study, &ground->defaults[0]);
}

static void report_computed(SideReport *report, const Side *side, tn_device device) {
    static const char *const origins[] = {
        [TN_IMITATES_NOTHING] = "Tenon's own arithmetic",
        [TN_APPROXIMATE] = "approximate: PyTorch runs closed code here, with errors of this size",
        [TN_ASSUMED] = "assumed: PyTorch's bits, if it follows the plan that we guess",
        [TN_VERIFIED] = "verified: PyTorch's bits",
    };
    const bool is_exact = device.type == TN_DEVICE_EXACT;
    const bool is_native = !side->outcome.fidelity && !side->plan && side->outcome.accumulator;
    report->fidelity = side->outcome.fidelity;
    report->reproduced = is_exact || (!is_native && report->fidelity != TN_APPROXIMATE);
    label_append(&report->origin, "%s",
                 is_exact ? "the true result, rounded once" : origins[report->fidelity]);
}

static Side take_side(Study *study, SideReport *report, const Ground *ground, int s) {
    const Question *question = study->question;
    const char *words = question->sides[s];
    Side side = {.setup = words ? setup_of("%s", words) : *default_setup(s)};
    report->name = printable(side.setup.words.chars);
    if (question->observed[s])
        side.outcome =
            read_observed(study, question->observed[s], &ground->defaults[0], report->name.chars);
    else
        side.outcome = words ? run_setup(study, &side.setup) : ground->defaults[s];
    side.is_observed =
        question->observed[s] || device_of(study, &side.setup).type == TN_DEVICE_CUDA;
    if (side.is_observed) {
        report->origin = search_setups(study, &ground->truth, &side, &ground->defaults[1]);
        report->reproduced = side.fits;
    } else {
        side.plan = side.outcome.plan;
        side.fits = true;
        report_computed(report, &side, device_of(study, &side.setup));
    }
    return side;
}

/* A result that no plan gives is still sound if it lies as near to one as sound results lie to the
 * truth: TF32 that nobody asked for, say, summed in an unknown order. */
static bool follows_nearest(const Ground *ground, const Side *side, const Gap *error) {
    const double noise = fmax(error_of(&ground->truth, &ground->defaults[0]).distance,
                              error_of(&ground->truth, &ground->defaults[1]).distance);
    const double near = 16 * noise;
    return error->distance > near && side->misfit <= fmin(near, error->distance / 16);
}

static bool find_faults(Explanation *explanation, const Ground *ground, Spread *spread,
                        const Side sides[2]) {
    for (int s = 0; s < 2; s++) {
        SideReport *report = &explanation->sides[s];
        if (sides[s].fits || follows_nearest(ground, &sides[s], &report->error)) continue;
        const Label fault = describe_fault(spread, &sides[s].outcome);
        report->faulty = fault.chars[0];
        if (report->faulty && !explanation->reason.chars[0])
            label_append(&explanation->reason, "No legitimate arithmetic comes near %s: %s.",
                         closer_name((Closer)s), fault.chars);
    }
    for (int s = 0; s < 2; s++)
        if (!explanation->sides[s].faulty) widen_spread(spread, &sides[s].outcome);
    return explanation->reason.chars[0];
}

static bool leaves_range(const Explanation *explanation, const Ground *ground) {
    const double gross = 0.01;
    return ground->is_cast || explanation->gap.non_finite > 0 ||
           (ground->has_extreme_inputs && explanation->gap.relative > gross);
}

/* The steps of the walk then say only where the overflow arose. */
static void put_overflow_first(Explanation *explanation) {
    memmove(explanation->causes + 1, explanation->causes,
            (size_t)explanation->cause_count++ * sizeof(Cause));
    explanation->causes[0] = (Cause){
        "overflow", {"a value left its format's range; the rest says in which step"}, .share = 1};
}

static bool is_modelled(const SideReport *side) {
    return side->fidelity == TN_APPROXIMATE || side->fidelity == TN_ASSUMED;
}

static void judge(Study *study, Explanation *explanation, const Ground *ground, Spread *spread,
                  const Side sides[2]) {
    const bool has_fault = find_faults(explanation, ground, spread, sides);
    Label *reason = &explanation->reason;
    if (explanation->gap.differing == 0) {
        const Gap *error = &explanation->sides[0].error;
        *reason = (Label){"Both sides have the same bits."};
        if (is_modelled(&explanation->sides[0]) || is_modelled(&explanation->sides[1]))
            label_append(
                reason,
                " A side only models closed code, so the real ones may differ in the last bits.");
        if (has_fault || error->non_finite || error->relative > 0.01)
            label_append(reason, " But both are far from the truth.");
        explanation->proved = true;
        return;
    }
    if (has_fault) {
        explanation->verdict = VERDICT_FAULT;
        label_append(&explanation->advice_effect,
                     "No switch or tolerance should hide this. Check the code that made that "
                     "result, and that it had these inputs.");
        return;
    }
    explanation->verdict = leaves_range(explanation, ground) ? VERDICT_RANGE : VERDICT_ROUNDING;
    find_causes(study, explanation, &ground->truth, sides);
    if (explanation->verdict == VERDICT_ROUNDING) {
        label_append(reason, "This is no bug: legitimate arithmetic explains the difference.");
    } else if (ground->is_cast) {
        label_append(reason, "A value does not fit the integer dtype. That cast is undefined, and "
                             "processors differ.");
    } else {
        label_append(reason, "An intermediate value overflowed or underflowed, or is not finite, "
                             "on one side at least.");
        put_overflow_first(explanation);
    }
    find_advice(study, explanation, &ground->truth, sides);
}

static Closer closer_of(const Explanation *explanation) {
    const double a = explanation->sides[0].error.distance, b = explanation->sides[1].error.distance,
                 even = 1.01;
    return a * even < b ? CLOSER_A : b * even < a ? CLOSER_B : CLOSER_TIE;
}

/* Sides are compared on the outputs that both have. */
static void keep_shared_outputs(Study *study, Side sides[2]) {
    for (int s = 0; s < 2; s++) {
        Outcome *own = &sides[s].outcome;
        int kept = 0;
        for (int o = 0; o < own->count; o++)
            if (output_named(&sides[!s].outcome, &own->outputs[o].name))
                own->outputs[kept++] = own->outputs[o];
        own->count = kept;
    }
    if (sides[0].outcome.count == 0)
        abandon(study, "the two sides hold different results of the call");
}

static void conduct(Study *study, Explanation *explanation) {
    Ground ground = {0};
    Side sides[2];
    study_call(study, explanation, &ground);
    for (int s = 0; s < 2; s++)
        sides[s] = take_side(study, &explanation->sides[s], &ground, s);
    keep_shared_outputs(study, sides);
    for (int s = 0; s < 2; s++)
        explanation->sides[s].error = error_of(&ground.truth, &sides[s].outcome);
    explanation->gap = gap_between(&ground.truth, &sides[0].outcome, &sides[1].outcome);
    explanation->closer = closer_of(explanation);
    map_gap(&explanation->map, &sides[0].outcome, &sides[1].outcome);

    announce(study, "measuring the spread of legitimate plans");
    Spread spread = find_spread(study, &ground.truth, &ground.defaults[0], &ground.defaults[1]);
    explanation->condition = spread.condition;
    judge(study, explanation, &ground, &spread, sides);
    find_tolerance(&spread, &explanation->rtol, &explanation->atol);
}

/* Apart from `explain`, so that the study is no local of the function that calls setjmp. */
static bool attempt(Study *study, Explanation *explanation) {
    if (setjmp(study->failure)) return false;
    conduct(study, explanation);
    return true;
}

bool explain(Explanation *explanation, Label *error, const Question *question) {
    Study study = {question, .error = error};
    memset(explanation, 0, sizeof *explanation);
    const bool succeeded = attempt(&study, explanation);
    drop_since(&study, 0);
    return succeeded;
}

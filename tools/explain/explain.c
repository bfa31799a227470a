#include "tools/explain/ties.h"
#include "tools/explain/tolerance.h"

#include <string.h>

const char *verdict_name(Verdict verdict) {
    static const char *const names[] = {"unknown", "identical", "rounding", "range", "fault"};
    return names[verdict];
}

const char *closer_name(Closer closer) {
    static const char *const names[] = {"a", "b", "tie"};
    return names[closer];
}

/* All that is known of the call before its sides are looked at. */
typedef struct Baseline {
    Outcome defaults[2];
    Truth truth;
    SoundRuns sound;
    bool is_cast, has_extreme_inputs;
} Baseline;

static const Setup *default_setup(int side) {
    return side == 0 ? &default_cpu : &default_gpu;
}

/* Its squares, or their sum, would leave the range of what it is computed in. */
static bool is_extreme(Study *study, const tn_tensor *input) {
    tn_tensor **norm = new_tensor_slot(study);
    const tn_dtype_info *range =
        tn_dtype_describe(tn_dtype_describe(tn_tensor_dtype(input))->opmath);
    double largest;
    const bool is_float8 = tn_dtype_describe(tn_tensor_dtype(input))->size == 1;
    if (tn_tensor_numel(input) == 0 || is_float8) return false;
    require(study,
            tn_vector_norm(NULL, norm, input, (double)INFINITY, TN_NO_INTS, false, TN_NO_DTYPE));
    require(study, tn_to_host(NULL, &largest, sizeof largest, *norm, TN_FLOAT64));
    return largest > sqrt(range->highest / (double)tn_tensor_numel(input)) ||
           (largest > 0 && largest < sqrt(range->smallest_normal));
}

static void study_call(Study *study, Explanation *explanation, Baseline *baseline) {
    const Mark mark = mark_holdings(study);
    const tn_call *call = prepare(study, &default_cpu).call;
    Argument argument = {0};
    study->op = tn_call_op(call)->name;
    label_append(&explanation->call, "%s", study->op);
    for (int shown = 0; next_floating_input(&argument, call); shown++) {
        const tn_tensor *input = argument.tensor;
        baseline->has_extreme_inputs |= is_extreme(study, input);
        if (shown == 0 || (shown == 1 && tn_tensor_shape(input).count > 1))
            label_append(&explanation->call, "%s%s", shown ? " and " : " of ",
                         tensor_label(input).chars);
    }
    drop_since(study, mark);
    announce(study, "running on the CPU and on a simulated H100");
    for (int s = 0; s < 2; s++)
        baseline->defaults[s] = run_setup(study, default_setup(s));
    const Outcome *cpu = &baseline->defaults[0];
    baseline->is_cast = strcmp(study->op, "to") == 0 && !is_floating(cpu->outputs[0].dtype);
    for (const Output *output = cpu->outputs; output < cpu->outputs + cpu->count; output++)
        explanation->results[explanation->result_count++] =
            (ResultKind){output->name, output->dtype};
    announce(study, "computing the exact result");
    baseline->truth = find_truth(study, cpu);
    announce(study, "running other legitimate plans");
    baseline->sound = find_sound_runs(study, &baseline->truth, cpu, &baseline->defaults[1]);
}

static void report_computed(SideReport *report, const ComparedSide *side, tn_device device) {
    static const char *const origins[] = {
        [TN_IMITATES_NOTHING] = "Tenon's own arithmetic",
        [TN_APPROXIMATE] = "approximate: PyTorch runs closed code here, with errors of this size",
        [TN_ASSUMED] =
            "assumed: PyTorch's bits, if it follows our model of version " TN_PYTORCH_VERSION,
        [TN_VERIFIED] = "verified: PyTorch's bits, as of version " TN_PYTORCH_VERSION,
    };
    const bool is_exact = device.type == TN_DEVICE_EXACT;
    const bool is_native = !side->outcome.fidelity && !side->plan && side->outcome.accumulator;
    report->fidelity = side->outcome.fidelity;
    const bool is_guess = is_native || report->fidelity == TN_APPROXIMATE;
    report->reproduced = is_exact || report->confirmed || !is_guess;
    if (report->confirmed && report->fidelity != TN_VERIFIED)
        report->origin = (Label){"observed: PyTorch gave these bits"};
    else if (side->races)
        report->origin = (Label){"approximate: PyTorch's threads race here, so its runs differ"};
    else
        label_append(&report->origin, "%s",
                     is_exact ? "the true result, rounded once" : origins[report->fidelity]);
}

/* An observed side has the simulated H100's kernels only if it has that one's bits. A side whose
 * plan is overruled has no library's. */
static void report_kernels(Study *study, SideReport *report, const ComparedSide *side,
                           const Outcome *simulated) {
    if (side->is_observed && side->is_pytorchs)
        report->library_kernels = simulated->library_kernels;
    else if (!side->is_observed && !strstr(side->setup.words.chars, ",plan."))
        report->library_kernels = side->outcome.library_kernels;
    if (side->plan) require(study, tn_plan_to_text(side->plan, report->plan, sizeof report->plan));
}

static ComparedSide take_side(Study *study, SideReport *report, const Baseline *baseline, int s) {
    const Question *question = study->question;
    const char *words = question->sides[s];
    ComparedSide side = {.setup = words ? setup_of("%s", words) : *default_setup(s)};
    report->name = printable(side.setup.words.chars);
    if (question->observed[s])
        side.outcome =
            read_observed(study, question->observed[s], &baseline->defaults[0], report->name.chars);
    else
        side.outcome = words ? run_setup(study, &side.setup) : baseline->defaults[s];
    if (question->observed[s] && names_device(&side.setup)) {
        const Outcome computed = run_setup(study, &side.setup);
        report->confirmed = same_bits(&computed, &side.outcome);
        if (report->confirmed) side.outcome = computed;
    }
    side.is_observed = question->observed[s] ? !report->confirmed
                                             : device_of(study, &side.setup).type == TN_DEVICE_CUDA;
    if (side.is_observed) {
        report->origin = search_setups(study, &baseline->truth, &side, &baseline->defaults[1]);
        report->reproduced = side.fits;
    } else {
        side.plan = side.outcome.plan;
        side.fits = true;
        side.races = side.outcome.races;
        report_computed(report, &side, device_of(study, &side.setup));
    }
    report_kernels(study, report, &side, &baseline->defaults[1]);
    return side;
}

/* TF32 that nobody asked for, summed in an unknown order: the nearest plan has TF32 and accounts
 * for nearly all of the error, and no element errs by more than TF32 would. */
static bool is_unasked_tf32(Study *study, const Baseline *baseline, const ComparedSide *side,
                            const OutcomeGap *error) {
    if (!tn_plan_has(side->plan, "tf32") ||
        strcmp(plan_value(side->plan, "tf32").chars, "off") == 0 ||
        side->misfit > error->distance / 16)
        return false;
    const Spread with_tf32 = find_spread(study, &baseline->truth, &baseline->sound, true);
    return !find_fault(&with_tf32, &side->outcome).chars[0];
}

static void find_faults(Study *study, Explanation *explanation, const Baseline *baseline,
                        const ComparedSide sides[2]) {
    const Mark mark = mark_holdings(study);
    Spread spread = {0};
    for (int s = 0; s < 2; s++) {
        SideReport *report = &explanation->sides[s];
        if (!sides[s].is_observed || sides[s].is_pytorchs) continue;
        const Outcome *outcome = &sides[s].outcome;
        if (differs_only_in_ties(study, &baseline->truth, &baseline->sound, outcome)) continue;
        if (!spread.truth) spread = find_spread(study, &baseline->truth, &baseline->sound, false);
        report->excess = find_fault(&spread, outcome);
        /* The spread allows an index to stray as far as PyTorch's own ties take it. */
        if (!report->excess.chars[0] && tn_plan_has(baseline->defaults[1].plan, "ties") &&
            has_indices(&baseline->truth, outcome))
            label_append(&report->excess, "an index is repeated, or names an element that does "
                                          "not tie with the right one");
        report->faulty = report->excess.chars[0] && !sides[s].fits &&
                         !is_unasked_tf32(study, baseline, &sides[s], &report->error);
    }
    drop_since(study, mark);
}

static bool leaves_range(const Explanation *explanation, const Baseline *baseline) {
    const double gross = 0.01;
    return baseline->is_cast || explanation->gap.non_finite > 0 ||
           (baseline->has_extreme_inputs && explanation->gap.relative > gross);
}

/* The steps of the walk then say only where the overflow arose. */
static void put_overflow_first(Explanation *explanation) {
    memmove(explanation->causes + 1, explanation->causes,
            (size_t)explanation->cause_count++ * sizeof(Cause));
    explanation->causes[0] = (Cause){
        "overflow", {"a value left its format's range; the rest says in which step"}, .share = 1};
}

/* Only a model of PyTorch's kernel ran, which may miss its last bits. */
static bool is_modelled(const SideReport *side) {
    return !side->confirmed && (side->fidelity == TN_APPROXIMATE || side->fidelity == TN_ASSUMED);
}

/* "a", "b" or "each side". NULL if neither is only modelled. */
static const char *modelled_sides(const Explanation *explanation) {
    static const char *const subjects[] = {NULL, "a", "b", "each side"};
    return subjects[is_modelled(&explanation->sides[0]) + 2 * is_modelled(&explanation->sides[1])];
}

static void judge_equal_sides(Explanation *explanation) {
    const SideReport *a = &explanation->sides[0], *b = &explanation->sides[1];
    const char *modelled = modelled_sides(explanation);
    explanation->verdict = modelled ? VERDICT_UNKNOWN : VERDICT_IDENTICAL;
    explanation->proved = !modelled;
    if (modelled) {
        label_append(&explanation->reason,
                     "The bits agree here, but %s is only a model of PyTorch's kernel, so the real "
                     "results may differ by rounding.",
                     modelled);
        label_append(&explanation->advice_effect,
                     "To settle it, give the real results as the sides. From Python, on a machine "
                     "with the GPU, pass b=\"cuda\" or run tenon.record.");
    } else {
        label_append(&explanation->reason, "Both sides have the same bits.");
    }
    if (a->faulty || b->faulty || a->error.non_finite || a->error.relative > 0.01)
        label_append(&explanation->reason, " Both are far from the truth.");
}

/* The model's order happened to give the other side's bits, which a real run need not. */
static void warn_of_race(Study *study, Explanation *explanation, const Truth *truth,
                         const ComparedSide sides[2]) {
    explanation->causes[explanation->cause_count++] =
        (Cause){NONDETERMINISM, {"presumably: a real run may take another order"}, .share = 1};
    find_advice(study, explanation, truth, sides);
}

static void judge(Study *study, Explanation *explanation, const Baseline *baseline,
                  const ComparedSide sides[2]) {
    Label *reason = &explanation->reason;
    find_faults(study, explanation, baseline, sides);
    if (explanation->gap.differing == 0) {
        judge_equal_sides(explanation);
        if (explanation->verdict == VERDICT_UNKNOWN && (sides[0].races || sides[1].races))
            warn_of_race(study, explanation, &baseline->truth, sides);
        return;
    }
    for (int s = 0; s < 2; s++) {
        if (!explanation->sides[s].faulty) continue;
        explanation->verdict = VERDICT_FAULT;
        label_append(reason, "No legitimate arithmetic comes near %s: %s.", closer_name((Closer)s),
                     explanation->sides[s].excess.chars);
        label_append(&explanation->advice_effect,
                     "No switch or tolerance should hide this. Check the code that made that "
                     "result, and that it had these inputs.");
        return;
    }
    explanation->verdict = leaves_range(explanation, baseline) ? VERDICT_RANGE : VERDICT_ROUNDING;
    find_causes(study, explanation, &baseline->truth, sides);
    if (explanation->cause_count == 1 && strcmp(explanation->causes->name, "ties") == 0) {
        explanation->verdict = VERDICT_ROUNDING; /* also where NaNs trade places */
        label_append(reason, "This is no bug: the op leaves the order of equal elements open.");
    } else if (explanation->verdict == VERDICT_ROUNDING) {
        label_append(reason, "This is no bug: legitimate arithmetic explains the difference.");
    } else if (baseline->is_cast) {
        label_append(reason, "A value does not fit the integer dtype. That cast is undefined, and "
                             "processors differ.");
    } else {
        label_append(reason, "An intermediate value overflowed or underflowed, or is not finite, "
                             "on one side at least.");
        put_overflow_first(explanation);
    }
    if (modelled_sides(explanation))
        label_append(reason,
                     " As %s is only a model of PyTorch's kernel, the figures are estimates.",
                     modelled_sides(explanation));
    find_advice(study, explanation, &baseline->truth, sides);
}

static Closer closer_of(const Explanation *explanation) {
    const double a = explanation->sides[0].error.distance, b = explanation->sides[1].error.distance,
                 even = 1.01;
    return a * even < b ? CLOSER_A : b * even < a ? CLOSER_B : CLOSER_TIE;
}

/* Sides are compared on the outputs that both have. */
static void keep_shared_outputs(Study *study, ComparedSide sides[2]) {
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

static void count_non_finite(SideReport *report, const Outcome *outcome) {
    for (const Output *output = outcome->outputs; output < outcome->outputs + outcome->count;
         output++)
        for (int64_t i = 0; i < output->count; i++) {
            report->nans += isnan(value_at(output, i)) != 0;
            report->infinities += isinf(value_at(output, i)) != 0;
        }
}

static void conduct(Study *study, Explanation *explanation) {
    Baseline baseline = {0};
    ComparedSide sides[2];
    study_call(study, explanation, &baseline);
    for (int s = 0; s < 2; s++)
        sides[s] = take_side(study, &explanation->sides[s], &baseline, s);
    keep_shared_outputs(study, sides);
    for (int s = 0; s < 2; s++) {
        explanation->sides[s].error = error_of(&baseline.truth, &sides[s].outcome);
        count_non_finite(&explanation->sides[s], &sides[s].outcome);
    }
    explanation->gap = gap_between(&baseline.truth, &sides[0].outcome, &sides[1].outcome);
    explanation->closer = closer_of(explanation);
    map_gap(&explanation->map, &sides[0].outcome, &sides[1].outcome);
    explanation->condition = find_condition(study, &baseline.truth);
    judge(study, explanation, &baseline, sides);
    explanation->tolerance =
        find_tolerance(study, explanation, &baseline.truth, &baseline.sound, sides);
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

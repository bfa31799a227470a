/* An explanation for programs. Later versions may add keys. */
#include "tools/explain/explain.h"

#include <jansson.h>
#include <math.h>

static json_t *number(double x) {
    return isfinite(x) ? json_real(x) : json_null();
}

/* A file's name need not be UTF-8. */
static json_t *string(Label label) {
    json_t *valid = json_string(label.chars);
    for (char *at = label.chars; !valid && *at; at++)
        if (*at & 0x80) *at = '?';
    return valid ? valid : json_string(label.chars);
}

static json_t *gap_json(const OutcomeGap *gap) {
    return json_pack("{sI sI sI so so so}", "elements", (json_int_t)gap->count, "differing",
                     (json_int_t)gap->differing, "non_finite", (json_int_t)gap->non_finite,
                     "largest_ulps", number(gap->largest_ulps), "mean_ulps", number(gap->mean_ulps),
                     "relative", number(gap->relative));
}

static json_t *library_kernels_json(const LibraryKernels *kernels) {
    json_t *list = json_array();
    for (const struct LibraryKernel *k = kernels->items; k < kernels->items + kernels->count; k++)
        json_array_append_new(list, json_pack("{so so ss so}", "library", string(k->library),
                                              "kernel", string(k->kernel), "source",
                                              tn_choice_source_name(k->source), "summary",
                                              string(k->summary)));
    return list;
}

static json_t *side_json(const SideReport *side) {
    return json_pack("{so so ss sb sb so sI sI so ss so}", "name", string(side->name), "origin",
                     string(side->origin), "fidelity", tn_fidelity_name(side->fidelity),
                     "reproduced", side->reproduced, "faulty", side->faulty, "excess",
                     string(side->excess), "nans", (json_int_t)side->nans, "infinities",
                     (json_int_t)side->infinities, "error", gap_json(&side->error), "plan",
                     side->plan, "library_kernels", library_kernels_json(&side->library_kernels));
}

static json_t *steps_json(const Explanation *explanation, bool names_only) {
    json_t *steps = json_array();
    for (const Cause *cause = explanation->causes;
         cause < explanation->causes + explanation->cause_count; cause++)
        json_array_append_new(steps, names_only
                                         ? json_string(cause->name)
                                         : json_pack("{ss so so si}", "cause", cause->name,
                                                     "change", string(cause->change), "share",
                                                     number(cause->share), "step", cause->step));
    return steps;
}

/* Its keys are the keywords of torch.testing.assert_close. */
static json_t *tolerance_json(const Tolerance *tolerance) {
    return json_pack("{so so so*}", "rtol", number(tolerance->rtol), "atol",
                     number(tolerance->atol), "equal_nan",
                     tolerance->equal_nan ? json_true() : NULL);
}

static json_t *results_json(const Explanation *explanation) {
    json_t *results = json_object();
    for (int i = 0; i < explanation->result_count; i++)
        json_object_set_new(results, explanation->results[i].name.chars,
                            json_string(tn_dtype_name(explanation->results[i].dtype)));
    return results;
}

bool write_json(FILE *file, const Explanation *explanation, Advice advice) {
    json_t *root =
        json_pack("{ss so so sb sb ss so sb so so so so so so so so}", "verdict",
                  verdict_name(explanation->verdict), "reason", string(explanation->reason),
                  "causes", steps_json(explanation, true), "reproduced", is_reproduced(explanation),
                  "proved", explanation->proved, "closer", closer_name(explanation->closer),
                  "tolerance", tolerance_json(&explanation->tolerance), "tolerance_holds",
                  explanation->tolerance.holds, "results", results_json(explanation), "advice",
                  json_sprintf("%s%s%s", advice.line, advice.line[0] ? "\n" : "", advice.effect),
                  "call", string(explanation->call), "condition", number(explanation->condition),
                  "gap", gap_json(&explanation->gap), "a", side_json(&explanation->sides[0]), "b",
                  side_json(&explanation->sides[1]), "walk", steps_json(explanation, false));
    const bool written =
        root && json_dumpf(root, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0;
    json_decref(root);
    return written && fputc('\n', file) != EOF;
}

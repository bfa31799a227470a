/* An explanation in words, on one screen. */
#include "tools/explain/wording.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void append_non_finite(Label *text, const char *subject, const SideReport *side) {
    if (side->nans + side->infinities == 0) return;
    label_append(text, " %s", subject);
    if (side->nans) label_append(text, " %" PRId64 " NaN%s", side->nans, side->nans > 1 ? "s" : "");
    if (side->infinities)
        label_append(text, "%s %" PRId64 " %s", side->nans ? " and" : "", side->infinities,
                     side->infinities > 1 ? "infinities" : "infinity");
    label_append(text, ".");
}

Label gap_sentence(const Explanation *explanation) {
    const OutcomeGap *gap = &explanation->gap;
    Label text = {""};
    label_append(&text, "%s: %" PRId64 " of %" PRId64 " elements differ", explanation->call.chars,
                 gap->differing, gap->count);
    if (gap->differing > gap->non_finite)
        label_append(&text, ", by up to %.2g of the largest value", gap->relative);
    if (gap->non_finite)
        label_append(&text, "; in %" PRId64 " a side is not finite", gap->non_finite);
    label_append(&text, ".");
    const SideReport *a = &explanation->sides[0], *b = &explanation->sides[1];
    if (a->nans == b->nans && a->infinities == b->infinities) {
        append_non_finite(&text, "Each side has", a);
    } else {
        append_non_finite(&text, "Side a has", a);
        append_non_finite(&text, "Side b has", b);
    }
    return text;
}

Label library_sentence(const struct LibraryKernel *kernel) {
    Label text = kernel->summary;
    if (!strstr(text.chars, kernel->kernel.chars))
        label_append(&text, ". Here it runs %s", kernel->kernel.chars);
    label_append(&text, ".");
    return text;
}

Label closer_sentence(const Explanation *explanation) {
    const double condition = explanation->condition;
    Label text = {""};
    if (explanation->closer == CLOSER_TIE)
        label_append(&text, "Neither is closer to the exact result.");
    else
        label_append(&text, "%s is closer to the exact result.", closer_name(explanation->closer));
    const OutcomeGap *error = &explanation->sides[1].error;
    if (error->largest_ulps > 1e4 && error->relative < 1e-2)
        label_append(&text, " The largest counts of ULPs are of values near zero.");
    if (!isnan(condition))
        label_append(&text, " The problem is %s: it scales random errors in the inputs by %.2g.",
                     condition < 10     ? "well-conditioned"
                     : condition < 1000 ? "somewhat ill-conditioned"
                                        : "ill-conditioned",
                     condition);
    return text;
}

Label causes_heading(const Explanation *explanation) {
    if (explanation->proved)
        return (Label){"Causes, proved by changing one side's plan step by step until it has the "
                       "other's very bits"};
    return (Label){"Causes, from changing one side's plan step by step; this does not give both "
                   "sides' very bits"};
}

Label tolerance_line(const Explanation *explanation) {
    Label text = {""};
    const Tolerance *tolerance = &explanation->tolerance;
    if (!tolerance->holds || explanation->verdict == VERDICT_FAULT)
        return (Label){"none that rounding justifies covers these two sides."};
    label_append(&text, "torch.testing.assert_close(a, b, rtol=%.1g, atol=%.1g%s)", tolerance->rtol,
                 tolerance->atol, tolerance->equal_nan ? ", equal_nan=True" : "");
    return text;
}

const char *cause_meaning(const Cause *cause) {
    static const char *const meanings[][2] = {
        {"accumulator", "what sums are kept in"},
        {"order", "the order of additions"},
        {"fma", "a multiplication and an addition, rounded once or twice"},
        {"tf32", "float32 inputs cut to 10 fraction bits"},
        {"tensor_core", "tensor cores add in blocks, and truncate"},
        {"partial_sums", "partial sums rounded to 16 bits"},
        {"math_function", "another exp, log, rsqrt or the like"},
        {"reciprocal", "dividing, or multiplying by the reciprocal"},
        {"formula", "an algebraically equal formula"},
        {"nondeterminism", "threads race, so the order changes from run to run"},
        {"ties", "which of several equal elements comes first"},
        {"overflow", "overflow or underflow"},
        {"cast", "an undefined conversion"},
    };
    for (int i = 0; i < COUNT_OF(meanings); i++)
        if (strcmp(cause->name, meanings[i][0]) == 0) return meanings[i][1];
    return "";
}

static void write_wrapped(FILE *file, int indent, int column, const char *text) {
    enum { WIDTH = 100 };
    while (*text) {
        const int length = (int)strcspn(text, " ");
        if (column > indent && column + length > WIDTH)
            column = fprintf(file, "\n%*s", indent, "") - 1;
        column += fprintf(file, "%.*s", length, text);
        text += length + (int)strspn(text + length, " ");
        if (*text && column + 1 + (int)strcspn(text, " ") <= WIDTH)
            column += fprintf(file, " ");
        else if (*text)
            column = WIDTH;
    }
    fputc('\n', file);
}

static void write_sides(FILE *file, const Explanation *explanation) {
    for (int s = 0; s < 2; s++) {
        const SideReport *side = &explanation->sides[s];
        fprintf(file, "  %s  %s\n", closer_name((Closer)s), side->name.chars);
        write_wrapped(file, 5, fprintf(file, "     "), side->origin.chars);
        for (int i = 0; i < side->library_kernels.count; i++)
            write_wrapped(file, 5, fprintf(file, "     "),
                          library_sentence(&side->library_kernels.items[i]).chars);
        fprintf(file, "     off by %.3g ULP on average and %.3g at most; relative error %.2g",
                side->error.mean_ulps, side->error.largest_ulps, side->error.relative);
        fprintf(file, side->error.non_finite ? "; %" PRId64 " out of range\n" : "\n",
                side->error.non_finite);
    }
}

static void write_causes(FILE *file, const Explanation *explanation) {
    if (explanation->cause_count > 0) fprintf(file, "\n%s:\n", causes_heading(explanation).chars);
    for (const Cause *cause = explanation->causes;
         cause < explanation->causes + explanation->cause_count; cause++) {
        fprintf(file, "  %3.0f%%  %-14s %s\n", 100 * cause->share, cause->name,
                cause_meaning(cause));
        write_wrapped(file, 23, fprintf(file, "%23s", ""), cause->change.chars);
    }
}

void write_text(FILE *file, const Explanation *explanation, Advice advice) {
    write_wrapped(file, 0, fprintf(file, "Verdict: %s. ", verdict_name(explanation->verdict)),
                  explanation->reason.chars);
    write_wrapped(file, 0, 0, gap_sentence(explanation).chars);
    fputc('\n', file);
    write_sides(file, explanation);
    write_wrapped(file, 0, 0, closer_sentence(explanation).chars);
    write_causes(file, explanation);
    fputc('\n', file);
    if (advice.line[0]) fprintf(file, "Advice:    %s\n", advice.line);
    if (advice.effect[0])
        write_wrapped(file, 11, fprintf(file, "%-11s", advice.line[0] ? "" : "Advice:"),
                      advice.effect);
    fprintf(file, "Tolerance: %s\n", tolerance_line(explanation).chars);
}

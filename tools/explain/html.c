/* An explanation as one page, which loads nothing and runs nothing. */
#include "tools/explain/wording.h"

#include <inttypes.h>
#include <math.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --a: #2a78d6; --b: #e07b1a; --faint: #8882 }\n"
    "body { font: 16px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 "
    "1em }\n"
    "h1 { margin-bottom: 0 } h2 { font-size: 1.1em; margin: 1.8em 0 .4em }\n"
    "table { border-collapse: collapse; width: 100% } small, text { opacity: .7 }\n"
    "th, td { text-align: left; vertical-align: top; padding: .4em .8em .4em 0; border-top: 1px "
    "solid var(--faint); overflow-wrap: anywhere }\n"
    "th { white-space: nowrap } td:first-child { white-space: nowrap }\n"
    "pre { background: var(--faint); padding: .6em; overflow-x: auto }\n"
    "svg { width: 100%; height: auto } text { font-size: 11px; fill: currentColor; text-anchor: "
    "middle }\n"
    ".a { color: var(--a); fill: var(--a) } .b { color: var(--b); fill: var(--b) }\n"
    ".plots { display: flex; flex-wrap: wrap; gap: 0 2em } .plots > div { flex: 1 1 20em }\n"
    "</style>\n";

static void write_element(FILE *file, const char *tag, const char *text) {
    fprintf(file, "<%s>", tag);
    write_escaped(file, text);
    fprintf(file, "</%s>\n", tag);
}

static void write_sides(FILE *file, const Explanation *explanation) {
    fputs("<h2>The two sides, against the exact result</h2>\n<table>\n"
          "<tr><th><th>Side<th>Mean ULP<th>Largest ULP<th>Relative error\n",
          file);
    for (int s = 0; s < 2; s++) {
        const SideReport *side = &explanation->sides[s];
        fprintf(file, "<tr><th class=\"%s\">%s<td>", closer_name((Closer)s),
                closer_name((Closer)s));
        write_element(file, "code", side->name.chars);
        fputs("<br>", file);
        write_element(file, "small", side->origin.chars);
        for (int i = 0; i < side->library_kernels.count; i++) {
            fputs("<br>", file);
            write_element(file, "small", library_sentence(&side->library_kernels.items[i]).chars);
        }
        fprintf(file, "<td>%.3g<td>%.3g<td>%.2g\n", side->error.mean_ulps, side->error.largest_ulps,
                side->error.relative);
    }
    fputs("</table>\n", file);
    write_element(file, "p", closer_sentence(explanation).chars);
}

static void write_histogram(FILE *file, const Explanation *explanation) {
    enum { STEP = 36, BAR = 14, HEIGHT = 200 };
    const double scale = HEIGHT / log1p((double)explanation->gap.count + 1);
    fprintf(
        file,
        "<div><h2>Errors in ULPs: <span class=\"a\">a</span> and <span class=\"b\">b</span></h2>\n"
        "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Histogram of errors\">\n",
        STEP * ULP_BINS, HEIGHT + 20);
    for (int bin = 0; bin < ULP_BINS; bin++) {
        for (int s = 0; s < 2; s++) {
            const int64_t count = explanation->sides[s].error.histogram[bin];
            const double height = scale * log1p((double)count);
            fprintf(
                file,
                "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"><title>%" PRId64
                "</title></rect>\n",
                closer_name((Closer)s), bin * STEP + 3 + s * (BAR + 1), HEIGHT - (int)height, BAR,
                (int)height, count);
        }
        fprintf(file, "<text x=\"%d\" y=\"%d\">", bin * STEP + STEP / 2, HEIGHT + 15);
        fprintf(file,
                bin == 0             ? "&le;&frac12;"
                : bin + 1 < ULP_BINS ? "&le;%d"
                                     : "more",
                (1 << bin) / 2);
        fputs("</text>\n", file);
    }
    fputs("</svg><small>Elements, on a logarithmic scale.</small></div>\n", file);
}

static void write_map(FILE *file, const ErrorMap *map) {
    if (map->rows == 0) return;
    fprintf(file,
            "<div><h2>Where they differ</h2>\n<svg viewBox=\"0 0 %d %d\" "
            "preserveAspectRatio=\"none\" shape-rendering=\"crispEdges\" "
            "style=\"aspect-ratio: 2; background: var(--faint)\" fill=\"#d0342c\" role=\"img\" "
            "aria-label=\"Map of differences\">\n",
            map->columns, map->rows);
    for (int row = 0; row < map->rows; row++)
        for (int column = 0; column < map->columns; column++)
            if (map->cells[row][column] >= 0.01F)
                fprintf(file,
                        "<rect x=\"%d\" y=\"%d\" width=\"1\" height=\"1\" opacity=\"%d%%\"/>\n",
                        column, row, (int)(100 * map->cells[row][column]));
    fputs("</svg><small>The first result, with its last dim across and the others down. Stronger "
          "is further apart.</small></div>\n",
          file);
}

static void write_cause(FILE *file, const Cause *cause) {
    fprintf(file, "<tr><td>%.0d<th>%s<td>%s<br>", cause->step, cause->name, cause_meaning(cause));
    write_element(file, "small", cause->change.chars);
    fprintf(
        file,
        "<td style=\"white-space: nowrap\"><meter max=\"100\" value=\"%.0f\"></meter> %.0f%%<td>",
        100 * cause->share, 100 * cause->share);
    if (cause->step) fprintf(file, "%.3g%%", 100 * cause->remaining);
    fputc('\n', file);
}

/* In the order of the walk, and then what is no step of it. */
static void write_walk(FILE *file, const Explanation *explanation) {
    if (explanation->cause_count == 0) return;
    write_element(file, "h2", causes_heading(explanation).chars);
    fputs("<table>\n<tr><th>Step<th>Cause<th>Change<th>Share<th>Gap left\n", file);
    for (int step = 1; step <= MOST_CAUSES + 1; step++)
        for (int i = 0; i < explanation->cause_count; i++)
            if (explanation->causes[i].step == step % (MOST_CAUSES + 1))
                write_cause(file, &explanation->causes[i]);
    fputs("</table>\n", file);
}

void write_html(FILE *file, const Explanation *explanation, Advice advice) {
    fputs(head, file);
    write_element(file, "title", explanation->call.chars);
    fprintf(file, "<h1>Verdict: %s</h1>\n", verdict_name(explanation->verdict));
    write_element(file, "p", explanation->reason.chars);
    write_element(file, "p", gap_sentence(explanation).chars);
    write_sides(file, explanation);
    fputs("<div class=\"plots\">\n", file);
    write_histogram(file, explanation);
    write_map(file, &explanation->map);
    fputs("</div>\n", file);
    write_walk(file, explanation);
    fputs("<h2>What to do</h2>\n", file);
    if (advice.line[0]) write_element(file, "pre", advice.line);
    write_element(file, "p", advice.effect);
    fputs("<p>The tolerance for a test:</p>\n", file);
    write_element(file, "pre", tolerance_line(explanation).chars);
    fprintf(file, "<p><small>Made by tenon explain %s.</small></p>\n</html>\n", tn_version());
}

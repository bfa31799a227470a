/* A run as a page: two plots, and the table that their numbers refer to. */
#include "tools/harness/cells.h"
#include "tools/harness/plot.h"
#include "tools/harness/report.h"
#include "tools/harness/summary.h"

#include <math.h>
#include <string.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>tenon bench</title>\n<style>\n"
    ":root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }\n"
    "body { max-width: 80em; margin: 2em auto; padding: 0 1em } p { margin: .3em 0 }\n"
    "h2 { font-size: 1.1em; margin: 1.4em 0 .3em } small { opacity: .7 }\n"
    ".plots { display: flex; flex-wrap: wrap; gap: 0 2em } figure { flex: 1 1 26em; margin: 0 }\n"
    "text { font-size: 11px; fill: currentColor } circle { fill: currentColor; opacity: .85 }\n"
    ".grid { stroke: #8884 } .roof { stroke: #888; stroke-width: 1.5 }\n"
    ".rows { overflow-x: auto; margin: 1.5em 0 } table { border-collapse: collapse; width: 100% }\n"
    "th, td { text-align: left; padding: .2em .5em; border-top: 1px solid #8884 }\n"
    ".number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }\n"
    ".wrong { background: #d0342c33 } .c0 { color: #8a56c9 } .c1 { color: #2a78d6 }\n"
    ".c2 { color: #1b9e77 } .c3 { color: #e07b1a } .c4 { color: #d6408b } .c5 { color: #888 }\n"
    "</style>\n<h1>tenon bench</h1>\n";

static const char *const colour_names[] = {"float64", "float32",  "tf32",
                                           "float16", "bfloat16", "integers"};

static int colour_of(const Row *row) {
    int colour = 0;
    while (colour + 1 < COUNT_OF(colour_names) &&
           strcmp(row->dtype.chars, colour_names[colour]) != 0)
        colour++;
    return colour;
}

static void write_paragraph(FILE *file, const char *text) {
    fputs("<p>", file);
    write_escaped(file, text);
    fputs("</p>\n", file);
}

static double speed_of(const Row *row) {
    return row->flops / row->seconds;
}

/* A row's place along the x axis; NaN leaves it out. */
typedef double Abscissa(const Row *row);

static double intensity_of(const Row *row) {
    return row->flops > 0 && row->bytes > 0 ? row->flops / row->bytes : (double)NAN;
}

static double error_of(const Row *row) {
    return row->flops > 0 ? row->error : (double)NAN;
}

static Plot plot_for(FILE *file, const Run *run, Abscissa *x_of, const char *x_title) {
    Plot plot = {file, empty_axis(x_title, NULL), .y = empty_axis("", "FLOP/s")};
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        if (isnan(x_of(row))) continue;
        widen_axis(&plot.x, x_of(row));
        widen_axis(&plot.y, speed_of(row));
    }
    return plot;
}

static void plot_rows(Plot *plot, const Run *run, Abscissa *x_of) {
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        if (isnan(x_of(row))) continue;
        Label tooltip = {""};
        for (Column column = 0; column <= TIME_COLUMN; column++)
            label_append(&tooltip, "%s ", cell_text(row, column).chars);
        plot_point(plot, x_of(row), speed_of(row), colour_of(row), tooltip.chars);
    }
    for (int r = 0; r < run->count; r++) {
        const Row *row = &run->rows[r];
        Label number = {""};
        label_append(&number, "%d", r + 1);
        if (!isnan(x_of(row))) plot_caption(plot, x_of(row), speed_of(row), number.chars);
    }
    end_plot(plot);
}

static bool has_several_machines(const Run *run) {
    for (const Row *row = run->rows + 1; row < run->rows + run->count; row++)
        if (row->copy_rate != run->rows->copy_rate) return true;
    return false;
}

static Label roof_label(const Run *run, const Row *row, bool is_peak) {
    Label label = {""};
    if (has_several_machines(run)) label_append(&label, "%s: ", row->hardware.chars);
    if (is_peak)
        label_append(&label, "%s peak, %s", peak_format(row),
                     with_prefix(row->peak_rate, "FLOP/s").chars);
    else
        label_append(&label, "copy, %s", with_prefix(row->copy_rate, "B/s").chars);
    return label;
}

/* Each copy's slope rises to the highest peak that was measured with it. */
static void plot_roofs(Plot *plot, const Run *run) {
    const double left = pow(10, plot->x.low), right = pow(10, plot->x.high);
    const Row *end = run->rows + run->count;
    for (const Row *row = run->rows; row < end; row++) {
        if (row->peak_rate > 0 && is_first_under(run, row, true))
            plot_line(plot, row->peak_rate / row->copy_rate, row->peak_rate, right, row->peak_rate,
                      roof_label(run, row, true).chars);
        if (!is_first_under(run, row, false)) continue;
        double peak = 0;
        for (const Row *other = row; other < end; other++)
            if (other->copy_rate == row->copy_rate) peak = fmax(peak, other->peak_rate);
        const double ridge = peak > 0 ? peak / row->copy_rate : right;
        plot_line(plot, left, left * row->copy_rate, ridge, ridge * row->copy_rate,
                  roof_label(run, row, false).chars);
    }
}

static void write_roofline(FILE *file, const Run *run) {
    Plot plot = plot_for(file, run, intensity_of, "FLOP for each byte of traffic");
    for (const Row *row = run->rows; row < run->rows + run->count; row++) {
        if (isnan(intensity_of(row))) continue;
        widen_axis(&plot.y, speed_of(row) / row->share);
        if (row->peak_rate > 0) {
            widen_axis(&plot.x, row->peak_rate / row->copy_rate);
            widen_axis(&plot.y, row->peak_rate);
        }
    }
    fputs("<figure>", file);
    begin_plot(&plot, "Roofline");
    plot_roofs(&plot, run);
    plot_rows(&plot, run, intensity_of);
    fputs("<small>The lines are the ceilings of this run: a copy slopes, and the peaks of products "
          "are level. Ops that are no product count one FLOP for each element.</small></figure>\n",
          file);
}

static void write_speed_against_error(FILE *file, const Run *run) {
    Plot plot = plot_for(file, run, error_of, "Relative error");
    fputs("<figure>", file);
    begin_plot(&plot, "Speed against error");
    plot_rows(&plot, run, error_of);
    fputs("<small>Higher is faster, and further left is more accurate. Rows that were not checked "
          "are left out.</small></figure>\n",
          file);
}

static void write_legend(FILE *file, const Run *run) {
    bool is_used[COUNT_OF(colour_names)] = {false};
    for (int r = 0; r < run->count; r++)
        is_used[colour_of(&run->rows[r])] = true;
    fputs("<p>", file);
    for (int colour = 0; colour < COUNT_OF(colour_names); colour++)
        if (is_used[colour])
            fprintf(file, "<span class=\"c%d\">&#9679;</span> %s &ensp;", colour,
                    colour_names[colour]);
    fputs("<small>A point's number is its row's.</small></p>\n", file);
}

static void write_rows(FILE *file, const Run *run) {
    bool is_shown[COLUMN_COUNT];
    fputs("<div class=\"rows\"><table>\n<tr><th>", file);
    for (Column column = 0; column < COLUMN_COUNT; column++) {
        is_shown[column] = column_width(run, column) > 0;
        if (!is_shown[column]) continue;
        fputs(holds_numbers(column) ? "<th class=\"number\">" : "<th>", file);
        write_escaped(file, column_name(run, column).chars);
    }
    for (int r = 0; r < run->count; r++) {
        const Row *row = &run->rows[r];
        fprintf(file, "\n<tr%s><th class=\"c%d\">%d", row->wrong ? " class=\"wrong\"" : "",
                colour_of(row), r + 1);
        for (Column column = 0; column < COLUMN_COUNT; column++) {
            if (!is_shown[column]) continue;
            fputs(holds_numbers(column) ? "<td class=\"number\">" : "<td>", file);
            write_escaped(file, cell_text(row, column).chars);
        }
    }
    fputs("\n</table></div>\n", file);
}

void write_run_page(FILE *file, const Run *run) {
    fputs(head, file);
    print_preamble(file, write_paragraph, run);
    fputs("<div class=\"plots\">\n", file);
    write_roofline(file, run);
    write_speed_against_error(file, run);
    fputs("</div>\n", file);
    write_legend(file, run);
    write_rows(file, run);
    print_summary(file, write_paragraph, run);
    fputs("</html>\n", file);
}

#include "tools/harness/plot.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 560, HEIGHT = 380, LEFT = 84, RIGHT = 540, TOP = 12, BOTTOM = 334 };
enum { MOST_TICKS = 9, RADIUS = 4, LETTER_WIDTH = 6, LINE_HEIGHT = 12 };
static const double FARTHEST_POWER = 60, MARGIN = 0.05;

Axis empty_axis(const char *title, const char *unit) {
    return (Axis){FARTHEST_POWER, -FARTHEST_POWER, title, unit, false};
}

static double power_of(double value) {
    return fmin(fmax(log10(value), -FARTHEST_POWER), FARTHEST_POWER);
}

void widen_axis(Axis *axis, double value) {
    axis->has_zero |= value == 0;
    if (value == 0) return;
    axis->low = fmin(axis->low, floor(power_of(value) - MARGIN));
    axis->high = fmax(axis->high, ceil(power_of(value) + MARGIN));
}

static void settle_axis(Axis *axis) {
    if (axis->low >= axis->high) axis->low = (axis->high = 0) - 1;
    if (axis->has_zero) axis->low -= ceil((axis->high - axis->low) / MOST_TICKS);
}

static double fraction_along(const Axis *axis, double value) {
    return value == 0 ? 0 : (power_of(value) - axis->low) / (axis->high - axis->low);
}

static double across(const Plot *plot, double x) {
    return LEFT + (RIGHT - LEFT) * fraction_along(&plot->x, x);
}

static double down(const Plot *plot, double y) {
    return BOTTOM - (BOTTOM - TOP) * fraction_along(&plot->y, y);
}

static Label tick_text(const Axis *axis, int power) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    Label text = {""};
    if (axis->has_zero && power == (int)axis->low)
        label_append(&text, "0");
    else if (axis->unit && power >= 0 && power / 3 < COUNT_OF(prefixes))
        label_append(&text, "%g %s%s", pow(10, power % 3), prefixes[power / 3], axis->unit);
    else if (power >= -2 && power <= 4)
        label_append(&text, "%g", pow(10, power));
    else
        label_append(&text, "1e%d", power);
    return text;
}

static void write_text(FILE *file, const char *anchor, double x, double y, const char *text) {
    fprintf(file, "<text text-anchor=\"%s\" x=\"%.1f\" y=\"%.1f\">", anchor, x, y);
    write_escaped(file, text);
    fputs("</text>\n", file);
}

static void write_grid(const Plot *plot, bool is_x) {
    const Axis *axis = is_x ? &plot->x : &plot->y;
    const int step = (int)ceil((axis->high - axis->low) / MOST_TICKS);
    for (int power = (int)axis->low; power <= (int)axis->high; power += step) {
        const Label text = tick_text(axis, power);
        if (is_x) {
            const double x = across(plot, pow(10, power));
            fprintf(plot->file, "<path class=\"grid\" d=\"M%.1f %dV%d\"/>", x, TOP, BOTTOM);
            write_text(plot->file, "middle", x, BOTTOM + 17, text.chars);
        } else {
            const double y = down(plot, pow(10, power));
            fprintf(plot->file, "<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
            write_text(plot->file, "end", LEFT - 8, y + 4, text.chars);
        }
    }
}

void begin_plot(Plot *plot, const char *title) {
    settle_axis(&plot->x);
    settle_axis(&plot->y);
    fprintf(plot->file, "<h2>%s</h2>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            title, WIDTH, HEIGHT, title);
    write_grid(plot, true);
    write_grid(plot, false);
    write_text(plot->file, "middle", (LEFT + RIGHT) / 2.0, HEIGHT - 8, plot->x.title);
}

void plot_point(Plot *plot, double x, double y, int colour, const char *tooltip) {
    x = across(plot, x);
    y = down(plot, y);
    if (plot->mark_count < MOST_MARKS)
        plot->marks[plot->mark_count++] = (Box){x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS};
    fprintf(plot->file, "<circle class=\"c%d\" cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"><title>", colour, x,
            y, RADIUS);
    write_escaped(plot->file, tooltip);
    fputs("</title></circle>\n", plot->file);
}

static bool is_free(const Plot *plot, Box box) {
    for (const Box *other = plot->marks; other < plot->marks + plot->mark_count; other++)
        if (box.left < other->right && other->left < box.right && box.top < other->bottom &&
            other->top < box.bottom)
            return false;
    return box.left >= LEFT && box.right <= WIDTH && box.top >= 0 && box.bottom <= BOTTOM;
}

void plot_caption(Plot *plot, double x, double y, const char *text) {
    const double width = LETTER_WIDTH * (double)strlen(text), gap = RADIUS + 2;
    /* From the point to the caption's top left corner: below, right, left and above. */
    const double offsets[][2] = {{-width / 2, gap},
                                 {gap, -LINE_HEIGHT / 2.0},
                                 {-gap - width, -LINE_HEIGHT / 2.0},
                                 {-width / 2, -gap - LINE_HEIGHT}};
    for (int i = 0; i < COUNT_OF(offsets) && plot->mark_count < MOST_MARKS; i++) {
        const double left = across(plot, x) + offsets[i][0], top = down(plot, y) + offsets[i][1];
        const Box box = {left, top, left + width, top + LINE_HEIGHT};
        if (!is_free(plot, box)) continue;
        plot->marks[plot->mark_count++] = box;
        write_text(plot->file, "middle", left + width / 2, box.bottom - 2, text);
        return;
    }
}

/* Above the line's right end, or as far left of that as it takes to clear the earlier labels. */
static void label_level(Plot *plot, double y, const char *label) {
    const double width = LETTER_WIDTH * (double)strlen(label);
    Box box = {RIGHT - width, y - LINE_HEIGHT - 1, RIGHT, y - 1};
    while (box.left - LETTER_WIDTH >= LEFT && !is_free(plot, box)) {
        box.left -= LETTER_WIDTH;
        box.right -= LETTER_WIDTH;
    }
    if (plot->mark_count < MOST_MARKS) plot->marks[plot->mark_count++] = box;
    write_text(plot->file, "end", box.right, box.bottom - 3, label);
}

/* Along the line, from where it enters the plot. */
static void label_slope(const Plot *plot, Box ends, const char *label) {
    const double slope = (ends.bottom - ends.top) / (ends.right - ends.left);
    const double y = fmin(ends.bottom, BOTTOM), x = ends.left + (ends.bottom - y) / slope;
    fprintf(plot->file, "<g transform=\"translate(%.1f %.1f) rotate(%.1f)\">", x, y,
            -atan(slope) * 180 / M_PI);
    write_text(plot->file, "start", 2 * LETTER_WIDTH, -5, label);
    fputs("</g>\n", plot->file);
}

void plot_line(Plot *plot, double x0, double y0, double x1, double y1, const char *label) {
    const Box ends = {across(plot, x0), down(plot, y1), across(plot, x1), down(plot, y0)};
    fprintf(plot->file,
            "<svg x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\">"
            "<path class=\"roof\" d=\"M%.1f %.1fL%.1f %.1f\"/></svg>\n",
            LEFT, TOP, RIGHT - LEFT, BOTTOM - TOP, ends.left - LEFT, ends.bottom - TOP,
            ends.right - LEFT, ends.top - TOP);
    if (y0 == y1)
        label_level(plot, ends.top, label);
    else if (ends.left < ends.right && ends.top < ends.bottom)
        label_slope(plot, ends, label);
}

void end_plot(const Plot *plot) {
    fputs("</svg>\n", plot->file);
}

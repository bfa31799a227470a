/* A scatter plot in SVG, with logarithmic axes. */
#pragma once

#include "tools/label.h"

/* It starts empty, and is widened to each value. */
typedef struct Axis {
    double low, high; /* powers of ten */
    const char *title;
    const char *unit; /* for ticks with SI prefixes; NULL for plain numbers */
    bool has_zero;    /* which then stands in the place of the lowest power */
} Axis;

Axis empty_axis(const char *title, const char *unit);
void widen_axis(Axis *axis, double value);

enum { MOST_MARKS = 400 };

typedef struct Box {
    double left, top, right, bottom;
} Box;

typedef struct Plot {
    FILE *file;
    Axis x, y;
    Box marks[MOST_MARKS]; /* the first points and captions */
    int mark_count;
} Plot;

void begin_plot(Plot *plot, const char *title);
/* A line that is level or rises, with its label along it. What lies outside the axes is cut off. */
void plot_line(Plot *plot, double x0, double y0, double x1, double y1, const char *label);
void plot_point(Plot *plot, double x, double y, int colour, const char *tooltip);
/* Beside a point, where it covers no earlier mark; or not at all. */
void plot_caption(Plot *plot, double x, double y, const char *text);
void end_plot(const Plot *plot);

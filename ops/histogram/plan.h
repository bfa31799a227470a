/* Histograms have no plan. Their native kernels always run, and the planner only labels them. */
#pragma once

extern const struct Planner histogram_planner;

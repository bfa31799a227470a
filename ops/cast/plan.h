#pragma once

/* Its plan is a PointwisePlan, of which only the variant and the cast are used. */
extern const struct Planner cast_planner;

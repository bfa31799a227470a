/* How far legitimate arithmetic strays from the truth in one call, and so what is a fault. */
#pragma once

#include "tools/explain/envelope.h"
#include "tools/explain/gap.h"

enum { MOST_SOUND_RUNS = 8 };

/* Results of plans that real kernels follow. */
typedef struct SoundRuns {
    Outcome outcomes[MOST_SOUND_RUNS];
    int count;
    int usual; /* so many come first. The others are legitimate but careless, as serial sums are. */
} SoundRuns;

/* `cpu` and `gpu` are the default sides' outcomes. */
SoundRuns find_sound_runs(Study *study, const Truth *truth, const Outcome *cpu, const Outcome *gpu);

typedef struct Spread {
    const Truth *truth;
    Envelope *envelopes[MOST_OUTPUTS];
} Spread;

/* TF32 counts as legitimate where the call's settings allow it, or with `assumes_tf32`. */
Spread find_spread(Study *study, const Truth *truth, const SoundRuns *sound, bool assumes_tf32);

/* Empty if all is within the spread. */
Label find_fault(const Spread *spread, const Outcome *outcome);

/* How much more the first result changes than the inputs do. NaN where that has no meaning. */
double find_condition(Study *study, const Truth *truth);

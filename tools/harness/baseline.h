/* Whether a row has changed since an earlier run, or only the machine has. */
#pragma once

#include "tools/harness/row.h"

/* The values of a row's `change`, which is empty if the baseline has no such row. */
#define FASTER "faster"
#define SLOWER "slower"
#define UNCHANGED "unchanged"
#define INCOMPARABLE "cannot be compared"

void compare_with_baseline(Run *run, const Run *baseline);

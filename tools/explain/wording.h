/* Sentences that the text and the page share. */
#pragma once

#include "tools/explain/explain.h"

Label gap_sentence(const Explanation *explanation);
Label library_sentence(const struct LibraryKernel *kernel);
Label closer_sentence(const Explanation *explanation);
Label causes_heading(const Explanation *explanation);
Label tolerance_line(const Explanation *explanation);
/* What a cause is, in a few words. */
const char *cause_meaning(const Cause *cause);

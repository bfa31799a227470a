/* What follow_library leaves for the label and the trace. */
#pragma once

#include "dispatch/library_call.h"
#include "runtime/machine_file/contents.h"

typedef struct LibraryNote {
    LibraryCall call; /* if its library is NULL, the planner made none, and the rest is not set */
    Found found;
    Text kernel; /* empty unless the planner knows the choice by a rule of its own */
} LibraryNote;

/* In place of follow_library, for such a planner. */
void note_choice(LibraryNote *note, const LibraryCall *call, const Text *kernel,
                 tn_choice_source source);

/* The result points into the note and the summary. */
tn_library_call report_library_call(Text *summary, const LibraryNote *note, tn_device device,
                                    const tn_device_info *hardware);

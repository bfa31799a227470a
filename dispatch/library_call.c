#include "dispatch/library_note.h"
#include "dispatch/planner.h"
#include "runtime/plan_layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static tn_ints dims_of(const LibraryCall *call) {
    return (tn_ints){call->dims, call->dim_count};
}

/* The libraries have the same kernels for all GPUs of one compute capability. */
static bool is_related_to_h100(const tn_device_info *gpu) {
    return gpu->compute_capability == machine_at(TN_SIM_H100)->info.compute_capability;
}

/* What was measured on another GPU, or with other versions, is only a prediction. */
static Found as_prediction(Found found) {
    if (found.source == TN_CHOICE_MEASURED) found.source = TN_CHOICE_PREDICTED;
    found.is_measured = false;
    return found;
}

static tn_status look_up(Found *found, const Machine *machine, const LibraryCall *call) {
    const tn_machine *own = machine->file, *shipped;
    *found = own ? look_up_call(own, call->kind.chars, dims_of(call)) : (Found){0};
    if (found->is_measured || !is_related_to_h100(&machine->info)) return TN_OK;
    TRY(shipped_machine(&shipped));
    Found other = look_up_call(shipped, call->kind.chars, dims_of(call));
    if (own && other.choice && differing_property(&own->description, &shipped->description))
        other = as_prediction(other);
    if (other.is_measured || !found->choice) *found = other;
    return TN_OK;
}

tn_status follow_library(tn_choice_source *source, void *plan, const PlanLayout *layout,
                         const EmulationTarget *target, const LibraryCall *call) {
    LibraryNote *note = target->library;
    *note = (LibraryNote){.call = *call};
    if (target->machine) TRY(look_up(&note->found, target->machine, call));
    if (note->found.choice) overrule_plan(layout, plan, &note->found.choice->plan);
    *source = note->found.source;
    return TN_OK;
}

void note_choice(LibraryNote *note, const LibraryCall *call, const Text *kernel,
                 tn_choice_source source) {
    *note = (LibraryNote){*call, {.source = source}, *kernel};
}

/* A real GPU needs no machine file, so the kernel just goes unnamed if that cannot be read. */
static Found look_up_for_gpu(const tn_device_info *gpu, const LibraryCall *call) {
    const tn_machine *shipped;
    if (!is_related_to_h100(gpu) || shipped_machine(&shipped) != TN_OK) return (Found){0};
    const Found found = look_up_call(shipped, call->kind.chars, dims_of(call));
    return strcmp(gpu->model, shipped->description.model) == 0 ? found : as_prediction(found);
}

static int slices_of(const Choice *choice) {
    return holds_field(&choice->plan, FIELD_SLICES) ? choice->plan.numbers[FIELD_SLICES] : 1;
}

/* Another choice of the call's row, and the nearest value of the last dim that has it. */
typedef struct Contrast {
    const Choice *choice;
    int64_t value;
} Contrast;

/* The plainest contrast is between a K that is split and one that is not, so that comes first. */
static Contrast find_contrast(const Found *found, int64_t value) {
    Contrast best = {0};
    int64_t least = INT64_MAX;
    StretchList rest = found->row;
    for (tn_stretch each = BEFORE_STRETCHES; next_stretch(&each, &rest, found->machine);) {
        const Choice *other = &found->machine->choices[each.choice];
        if (other->info.fit < TN_FIT_UNCONFIRMED ||
            strcmp(other->info.plan, found->choice->info.plan) == 0)
            continue;
        const int64_t nearest = clamp_i64(value, each.first, each.last);
        const bool is_plain = (slices_of(other) > 1) != (slices_of(found->choice) > 1);
        const int64_t distance = llabs(nearest - value) + (is_plain ? 0 : INT32_MAX);
        if (distance < least) best = (Contrast){other, nearest}, least = distance;
    }
    return best;
}

static Text ways(int count) {
    const Text word = choice_at("two|three|four|five|six|seven|eight|nine|ten", count - 2);
    Text text = {""};
    text_append(&text, "%s ways", (word.chars[0] ? word : choice_or_number(NULL, count)).chars);
    return text;
}

static Text summarise(const LibraryCall *call, const Found *found) {
    const int64_t value = call->dims[call->dim_count - 1];
    const Contrast other = find_contrast(found, value);
    const char *kernel = found->choice->info.kernel;
    Text text = {""}, here = {""};
    text_append(&here, "at %" PRId64 " %s%s", value, call->unit, value == 1 ? "" : "s");
    text_append(&text, "%s%s ", call->library, found->is_measured ? "" : " probably");
    const int slices = slices_of(found->choice),
              other_slices = other.choice ? slices_of(other.choice) : slices;
    if (slices > 1 && other_slices != slices)
        text_append(&text, "splits K %s %s, and %s", ways(slices).chars, here.chars,
                    other_slices > 1 ? ways(other_slices).chars : "not");
    else if (other_slices > 1 && other_slices != slices)
        text_append(&text, "does not split K %s, and splits it %s", here.chars,
                    ways(other_slices).chars);
    else if (other.choice)
        text_append(&text, "runs %s %s, and adds in another order", kernel, here.chars);
    else
        text_append(&text, "runs %s", kernel);
    if (other.choice) text_append(&text, " at %" PRId64, other.value);
    return text;
}

tn_library_call report_library_call(Text *summary, const LibraryNote *note, tn_device device,
                                    const tn_device_info *hardware) {
    const LibraryCall *call = &note->call;
    if (note->kernel.chars[0]) {
        *summary = (Text){""};
        text_append(summary, "%s%s runs %s", call->library,
                    note->found.source == TN_CHOICE_MEASURED ? "" : " probably",
                    note->kernel.chars);
        return (tn_library_call){call->library,      call->kind.chars,   dims_of(call),
                                 note->found.source, note->kernel.chars, summary->chars};
    }
    const Found found =
        device.type == TN_DEVICE_CUDA ? look_up_for_gpu(hardware, call) : note->found;
    tn_library_call report = {call->library, call->kind.chars, dims_of(call),
                              .source = found.source};
    if (!found.choice) return report;
    *summary = summarise(call, &found);
    report.kernel = found.choice->info.kernel;
    report.summary = summary->chars;
    return report;
}

/* A planner says how PyTorch would compute a problem, from its shapes and a description of the
 * machine, and how far that imitation can be trusted. Each family has one, in ops/FAMILY/plan.c. */
#pragma once

#include "dispatch/library_call.h"
#include "runtime/machines.h"
#include "runtime/plan.h"
#include "runtime/settings.h"

struct Call;
struct PlanLayout;

/* With TARGET_NONE nothing is imitated. The plan is then only a base for the caller's own fields.
 */
typedef enum TargetKind { TARGET_NONE, TARGET_CPU, TARGET_GPU } TargetKind;

/* The PyTorch that is imitated. */
typedef struct EmulationTarget {
    TargetKind kind;
    const Settings *settings;
    tn_dtype accumulator; /* the op's own choice, which PyTorch's kernel may not follow */
    int threads;          /* for TARGET_CPU */
    Isa isa;              /* for TARGET_CPU */
    const tn_device_info *gpu;
    const Machine *machine;      /* NULL unless the GPU is simulated */
    struct LibraryNote *library; /* for follow_library to fill in */
} EmulationTarget;

/* A kind of call, its label on each device, and what the labels rest on. A test fails for a
 * verified rule that has no recording in tests/recorded.
 *
 * A rule for a kernel whose atomic additions can land in any order is TN_APPROXIMATE, and has the
 * basis TN_RESTS_ON_ATOMICS. `explain` then names the cause `nondeterminism`. It advises PyTorch's
 * deterministic mode if the planner chooses another rule when the setting `atomics` is false. */
typedef tn_claim FidelityRule;

/* For calls that round nothing. The native kernel runs them, with no plan. */
extern const FidelityRule unrounded_rule;

/* Fills in the family's plan struct. If it leaves the rule NULL, the call is not modelled. */
typedef tn_status ImitationPlanner(void *plan, const FidelityRule **rule,
                                   const EmulationTarget *target, const void *problem);

/* Fills in the portable profile's plan, which is the same for every shape and machine. Returns
 * false if the native kernel already gives the same bits everywhere. */
typedef bool PortablePlanner(void *plan, tn_dtype accumulator, const void *problem);

typedef struct Planner {
    const struct PlanLayout *layout; /* NULL if the family has no choices, and is only labelled */
    ImitationPlanner *imitate;
    PortablePlanner *plan_portably;
    const FidelityRule *rules; /* for tn_claim_at to list */
    int rule_count;
    bool plans_integers; /* its kernels can differ even where they round nothing */
} Planner;

#define PLANNER_RULES(array) .rules = (array), .rule_count = COUNT_OF(array)

enum {
    WARP = 32,
    CPU_GRAIN = 32768, /* PyTorch's CPU kernels start no thread for fewer elements */
};

/* What planners start from: one serial sum, with FMAs. */
SumPlan serial_sums(const EmulationTarget *target);
SumPlan portable_sums(tn_dtype accumulator);
MathLibrary math_library_of(const EmulationTarget *target);

/* The length of each CPU thread's piece of `count` items, or 0 if one thread takes them all. */
int64_t thread_piece(const EmulationTarget *target, int64_t count, int64_t grain);

/* Most of PyTorch's CPU kernels keep to 32-byte vectors, also where there is AVX-512. */
static inline int cpu_lanes(tn_dtype dtype) {
    return dtype == TN_FLOAT64 ? 4 : 8;
}

/* A sum in a CPU's vector. Float lanes are merged by halves, and double lanes in turn. */
Order lane_order(int lanes, tn_dtype dtype, int64_t count);

/* A GPU's block merges the threads of each warp, and then one padded warp merges the warps. */
Order block_order(int64_t width, int height, Merge merge);

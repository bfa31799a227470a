// The kernel that runs ahead of a grouped matmul, so that the host need not read the groups' ends.
#include "backends/cuda/hopper/gemm_kernel.cuh"

namespace hopper {
namespace {

struct SurveyJob {
    const int32_t *ends;
    int groups, limit;
    bool lists_rows;
    GroupSurvey *survey;

    // Where a group starts. Past the last group come the rows that none has.
    __device__ int edge(int group) const {
        return group == 0 ? 0 : min(max(ends[group - 1], 0), limit);
    }

    // The edges cut the rows into runs, and this is the one that starts at an edge. Should the ends
    // not ascend, a run belongs to the last group that covers it.
    __device__ GroupRows run_from(int own, bool ascends) const {
        if (ascends && own < groups) return {own, edge(own), edge(own + 1)};
        GroupRows run = {-1, edge(own), limit};
        if (ascends) return run;
        for (int other = 0; other <= groups; other++) {
            const int at = edge(other);
            if (at == run.row && other < own) return {}; // the earlier edge has it
            if (at <= run.row) continue;
            run.end = min(run.end, at);
            if (edge(other - 1) <= run.row) run.group = other - 1;
        }
        return run;
    }
};

__global__ void survey_groups(const __grid_constant__ SurveyJob job) {
    __shared__ int tiles;
    if (threadIdx.x == 0) tiles = 0;
    wait_for_turn();
    bool is_bad = false, ascends = true;
    for (int group = threadIdx.x; group < job.groups; group += blockDim.x) {
        is_bad |= job.edge(group + 1) != job.ends[group];
        ascends &= job.edge(group + 1) >= job.edge(group);
    }
    ascends = __syncthreads_and(ascends);
    for (int own = threadIdx.x; job.lists_rows && own <= job.groups; own += blockDim.x) {
        GroupRows run = job.run_from(own, ascends);
        for (int i = atomicAdd(&tiles, int(ceil_div(run.end - run.row, TILE_ROWS)));
             run.row < run.end; run.row += TILE_ROWS)
            job.survey->rows[i++] = run;
    }
    is_bad = __syncthreads_or(is_bad);
    if (threadIdx.x == 0) job.survey->has_bad_end = is_bad, job.survey->row_tiles = tiles;
}

} // namespace

tn_status queue_survey(Launch *launch, Schedule *schedule, int groups) {
    const bool lists_rows = schedule->grouping == Grouping::ROWS;
    void *memory;
    TRY(launch->scratch(launch, &memory,
                        sizeof(GroupSurvey) + lists_rows * schedule->down * sizeof(GroupRows)));
    const SurveyJob job = {schedule->ends, groups, lists_rows ? schedule->m : schedule->k,
                           lists_rows, static_cast<GroupSurvey *>(memory)};
    schedule->survey = job.survey;
    return launch_early(launch, survey_groups, 1, 1, power_of_two_within(groups + 1, 1024), job);
}

} // namespace hopper

// The limits on a team of threads.
#pragma once

constexpr int MOST_TEAM_THREADS = 1024, MOST_CLUSTER_BLOCKS = 8;

// How many blocks the current GPU can run as one cluster: a power of two, up to
// MOST_CLUSTER_BLOCKS. A small MIG slice allows fewer than a whole GPU, and code built before sm_90
// only one.
int largest_cluster();

// The limits on a group of threads that reduce together.
#pragma once

constexpr int MOST_GROUP_THREADS = 1024, MOST_CLUSTER_BLOCKS = 8;

// How many blocks the current GPU can run as one cluster: a power of two, up to
// MOST_CLUSTER_BLOCKS. A small MIG slice allows fewer than a whole GPU, and code built before sm_90
// only one.
int largest_cluster();

/* Another library that `tenon bench` times beside Tenon. The Python package makes PyTorch one. */
#pragma once

#include "tools/bench/workload.h"
#include "tools/harness/stopwatch.h"

/* A benchmark's call as the peer makes it. */
typedef struct PeerCall {
    Task task;
    Outputs outputs; /* of its first run, which the caller releases; NULL where it has no such */
    Label function;
    Label settings; /* those that it heeds, in words */
    bool may_use_tf32;
} PeerCall;

typedef struct Peer {
    const char *note; /* says what it is, under the table */
    /* False, with `refusal`, if the peer lacks the call. */
    bool (*prepare)(const struct Peer *peer, PeerCall *call, Label *refusal,
                    const Benchmark *benchmark, const PreparedCall *prepared, Hardware hardware);
    void (*release)(PeerCall *call);
    void *user;
} Peer;

/* The command, with a peer or with NULL. Returns the exit status. */
int bench_beside(const Peer *peer, const Options *options);

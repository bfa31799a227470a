/* From a benchmark to a contender, whose row lacks only its times. */
#pragma once

#include "tools/bench/peer.h"
#include "tools/harness/race.h"

/* A contender, with all that it needs until its race is over. It must not be moved. */
typedef struct Entrant {
    Contender contender;
    PreparedCall prepared;
    PeerCall peer_call;
} Entrant;

/* False, with `refusal`, if the op does not take the benchmark's shape, dtype or settings. The
 * entrant is to be withdrawn even then. */
bool enter(Harness *harness, Entrant *entrant, Row *row, Label *refusal, const Benchmark *benchmark,
           const Peer *peer);
void withdraw(Entrant *entrant, const Peer *peer);

/* Loops that run at an instruction set's peak rate of multiply-adds, for the benchmark's ceilings.
 * They are compiled into the benchmark, and use nothing of the library. */
#pragma once

/* The independent multiply-adds of whole vectors in each round of a loop. */
enum { PEAK_CHAINS = 12 };

typedef struct PeakLoop {
    void *(*run)(void *rounds); /* a thread's start routine, which takes a pointer to an int */
    int vector_bytes;
} PeakLoop;

/* `isa` is the name of an instruction set that this processor has. */
PeakLoop peak_loop(const char *isa);

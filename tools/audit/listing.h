/* A compiler's output, and the findings in it.
 *
 * A finding is an instruction that computes with, or passes on, a double that was widened from a
 * float. So code that is double throughout has none, and nor has a mere conversion either way. */
#pragma once

#include "tools/audit/table.h"

typedef enum Use { USE_ARITHMETIC, USE_ARGUMENT, USE_VARIADIC } Use;

typedef struct Position {
    Span file; /* empty where there is no line information */
    int line;
} Position;

typedef struct Finding {
    Position position;
    Use use;
    Span instruction;
    Span callee; /* may be empty */
} Finding;

typedef struct Listing {
    Span text;
    SpanTable files;   /* their names, by number */
    Position position; /* of the instruction at hand */
    Finding *findings;
    size_t count, capacity;
} Listing;

/* It borrows `text`, and so do its findings. */
Listing listing_open(Span text);
void listing_close(Listing *listing);

/* Takes the operands of a .loc directive. */
void listing_move(Listing *listing, Span operands);
void listing_add(Listing *listing, Use use, Span instruction, Span callee);

/* These fill in the findings. The first says whether the text is PTX at all. */
bool scan_ptx(Listing *listing);
void scan_x86(Listing *listing);

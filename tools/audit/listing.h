/* A compiler's output, and the findings in it.
 *
 * A finding is an instruction that computes with, or passes on, a double that was converted from a
 * float. So code that is double throughout has no findings, and a conversion alone is not one. */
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
    SpanTable files;   /* the source files' names, by number */
    Position position; /* of the instruction that is being scanned */
    Finding *findings;
    size_t count, capacity;
} Listing;

/* The listing and its findings borrow `text`. */
Listing listing_open(Span text);
void listing_close(Listing *listing);

/* Updates the current position from the operands of a .loc directive. */
void listing_move(Listing *listing, Span operands);
void listing_add(Listing *listing, Use use, Span instruction, Span callee);

/* These scan the text and record its findings. scan_ptx returns false if the text is not PTX. */
bool scan_ptx(Listing *listing);
void scan_x86(Listing *listing);
void scan_aarch64(Listing *listing);

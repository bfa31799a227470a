#include "tools/audit/listing.h"

#include "tools/support.h"

#include <stdlib.h>

/* `.file 1 "name"`, or `.file 1 "directory" "name"` where the directory is the current one. */
static void note_file(Listing *listing, Span operands) {
    const Span number = span_trimmed(span_take_until(&operands, "\""));
    if (span_number(number) < 0) return;
    while (span_has(operands, "\"")) {
        table_set(&listing->files, number, span_take_until(&operands, "\""));
        span_take_until(&operands, "\"");
    }
}

/* PTX names its files at the end, so they are gathered before the scan. */
Listing listing_open(Span text) {
    Listing listing = {.text = text};
    while (text.length) {
        Span line = span_trimmed(span_take_until(&text, "\n"));
        if (span_is(span_take_until(&line, " \t"), ".file")) note_file(&listing, line);
    }
    return listing;
}

void listing_close(Listing *listing) {
    table_clear(&listing->files);
    free(listing->findings);
}

static bool is_system_header(Span file) {
    return span_starts_among(file, "/usr/include/ /usr/lib/") || span_has(file, "/include/crt/") ||
           span_has(file, "-linux/include/") || span_has(file, "-linux-gnu/include/") ||
           span_has(file, "/bin/../include/");
}

static bool move_if_users(Listing *listing, Span *operands) {
    const Span file = table_get(&listing->files, span_take_word(operands));
    const int line = span_number(span_take_word(operands));
    if (file.length == 0 || line <= 0 || is_system_header(file)) return false;
    listing->position = (Position){file, line};
    return true;
}

/* Code that is inlined from a system header is attributed to the user's line that called it. */
void listing_move(Listing *listing, Span operands) {
    if (move_if_users(listing, &operands)) return;
    while (operands.length)
        if (span_is(span_take_word(&operands), "inlined_at")) move_if_users(listing, &operands);
}

void listing_add(Listing *listing, Use use, Span instruction, Span callee) {
    if (listing->count == listing->capacity) {
        listing->capacity = 2 * listing->capacity + 16;
        listing->findings = realloc(listing->findings, listing->capacity * sizeof(Finding));
        if (!listing->findings) die("out of memory");
    }
    listing->findings[listing->count++] = (Finding){listing->position, use, instruction, callee};
}

/* The input is a compiler's output, and is audited as PTX and as both kinds of assembly. */
#include "tests/fuzz/support.h"
#include "tools/audit/reason.h"

/* The report would open whatever files the input names, so the input stands in for their lines. */
static void give_reasons(Listing *listing) {
    enum { MOST_REASONS = 8 };
    const char *begin = listing->text.chars, *end = begin + listing->text.length;
    for (size_t i = 0; i < listing->count && i < MOST_REASONS; i++) {
        const Finding *finding = &listing->findings[i];
        const Span instruction = finding->instruction;
        expect(instruction.chars >= begin && instruction.chars + instruction.length <= end,
               "a finding within the listing");
        Span text = listing->text;
        expect(likely_reason(finding, span_take_until(&text, "\n")).chars[0], "a reason");
    }
    listing_close(listing);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const Span text = {(const char *)data, size};
    Listing ptx = listing_open(text), x86 = listing_open(text), arm = listing_open(text);
    scan_ptx(&ptx);
    scan_x86(&x86);
    scan_aarch64(&arm);
    give_reasons(&arm);
    give_reasons(&ptx);
    give_reasons(&x86);
    return 0;
}

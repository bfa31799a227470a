#include "runtime/allowance.h"

#include <inttypes.h>

enum { GROWTH = 64, UNIT = 1 << 20 };

tn_status allowance_spend(Allowance *allowance, int64_t elements) {
    const int64_t demand = allowance->spent + elements,
                  earned = GROWTH * min_i64(allowance->given, demand / GROWTH + 1),
                  extra_needed = ceil_div(demand - earned, UNIT);
    if (extra_needed > allowance->extra)
        return FAIL(TN_ERROR_MEMORY,
                    "%" PRId64 " elements are too many to allocate for %" PRId64
                    " given; if you mean it, set element_allowance to %" PRId64 " or more",
                    demand, allowance->given, extra_needed);
    allowance->spent = demand;
    return TN_OK;
}

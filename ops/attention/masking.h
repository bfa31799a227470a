/* Which keys the portable profile takes as masked. */
#pragma once

enum {
    /* An additive mask hides a key from here down. It is BERT's -10000, as bfloat16 rounds it. */
    HIGHEST_MASKING_VALUE = -9984,
    /* A score this far below its row's largest has a weight of exactly 0, in float and double. */
    VANISHING_GAP = 1000,
};

/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). */
#pragma once

#include "runtime/base.h"

typedef struct RandomBits {
    uint32_t words[4];
} RandomBits;

/* The subsequence is the high half of the 128-bit counter. cuRAND gives one to each thread. */
FORMULA RandomBits philox(uint64_t key, uint64_t counter, uint64_t subsequence) {
    RandomBits bits = {{(uint32_t)counter, (uint32_t)(counter >> 32), (uint32_t)subsequence,
                        (uint32_t)(subsequence >> 32)}};
    uint32_t *word = bits.words, keys[2] = {(uint32_t)key, (uint32_t)(key >> 32)};
    for (int round = 0; round < 10; round++) {
        const uint64_t low = (uint64_t)0xd2511f53 * word[0], high = (uint64_t)0xcd9e8d57 * word[2];
        word[0] = (uint32_t)(high >> 32) ^ word[1] ^ keys[0];
        word[1] = (uint32_t)high;
        word[2] = (uint32_t)(low >> 32) ^ word[3] ^ keys[1];
        word[3] = (uint32_t)low;
        keys[0] += 0x9e3779b9;
        keys[1] += 0xbb67ae85;
    }
    return bits;
}

FORMULA uint64_t joined_words(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

/* A hash for names and line tables, which before Python 3.12 are read on every call. Unlike in
 * hash_bytes(), no multiplication waits for another. */
#pragma once

#include "memory.h"
#include "slot_cache.h"

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(1), may_alias));

enum {
    DIGEST_LANES = 4,
    DIGEST_STRIDE = DIGEST_LANES * sizeof(word_pair)
};

/* Fletcher's sums, which vector additions compute as fast as the bytes can be loaded. */
static inline uint64_t digest_strides(const char *bytes, size_t count)
{
    word_pair sums[DIGEST_LANES] = {0}, sums_of_sums[DIGEST_LANES] = {0};
    uint64_t hash = 0;

    for (const word_pair *pairs = (const word_pair *)bytes; count--; pairs += DIGEST_LANES) {
#pragma GCC unroll 4
        for (int lane = 0; lane < DIGEST_LANES; lane++)
            sums_of_sums[lane] += sums[lane] += pairs[lane];
    }
#pragma GCC unroll 4
    for (int lane = 0; lane < DIGEST_LANES; lane++)
        hash = 31 * hash + hash_mix(sums[lane][0], sums_of_sums[lane][1]) +
               3 * hash_mix(sums[lane][1], sums_of_sums[lane][0]);
    return hash;
}

static ALWAYS_INLINE uint64_t digest(const char *bytes, size_t size)
{
    if (size < 4)
        return size ? hash_mix(bytes[0] + 0x100 * bytes[size / 2] + 0x10000 * bytes[size - 1], size)
                    : 0;
    if (size < 8)
        return hash_mix(int_at(bytes, 0), int_at(bytes, size - 4) + (size << 32));

    size_t strides = size > 3 * DIGEST_STRIDE ? size / DIGEST_STRIDE : 0;
    uint64_t sum =
        size + hash_mix(word_at(bytes, size < 16 ? 0 : size - 16), word_at(bytes, size - 8));

    for (size_t at = strides * DIGEST_STRIDE; at + 16 < size; at += 16)
        sum += hash_mix(word_at(bytes, at) + at * 0x9e3779b1, word_at(bytes, at + 8));
    return strides ? sum + digest_strides(bytes, strides) : sum;
}

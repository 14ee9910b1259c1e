/* Remembers which texts or stacks a lane has been sent, by a 64-bit hash of each. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    SLOT_WAYS = 4
};

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    __uint128_t product =
        (__uint128_t)(a ^ UINT64_C(0x9e3779b97f4a7c15)) * (b ^ UINT64_C(0xc2b2ae3d27d4eb4f));
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t hash = size, words[2] = {0};

    if (size < sizeof words) {
        /* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): it lacks strnlen() */
        for (size_t i = 0; i < size; i++)
            words[i % 2] = words[i % 2] << 8 | (unsigned char)bytes[i];
        /* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */
        return hash_mix(hash_mix(words[0], words[1]), hash);
    }
    /* No multiplication waits for another. The place of each piece is mixed in with it. */
    for (size_t at = 0; at + sizeof words < size; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        hash += hash_mix(words[0] + at * UINT64_C(0xd6e8feb86659fd93), words[1]);
    }
    memcpy(words, bytes + size - sizeof words, sizeof words);
    return hash_mix(hash_mix(words[0] ^ hash, words[1]), size);
}

/* The first set is left out, so that slot 0 can mean "none". */
static inline size_t slot_set(size_t slots, uint64_t hash)
{
    size_t first = (hash >> 32) % slots & -(size_t)SLOT_WAYS;
    return first ? first : SLOT_WAYS;
}

/* 0 if the hash is not there. */
static inline uint16_t slot_find(const uint64_t *hashes, size_t slots, uint64_t hash)
{
    size_t first = slot_set(slots, hash);

    for (size_t slot = first; slot < first + SLOT_WAYS; slot++)
        if (hashes[slot] == (hash | 1))
            return slot;
    return 0;
}

/* A slot to define, other than `keep`, which the record being built already names. Call
 * slot_store() once the definition is committed. */
static inline uint16_t slot_choose(const uint64_t *hashes, size_t slots, uint64_t hash,
                                   uint16_t keep)
{
    size_t first = slot_set(slots, hash), victim = first + (hash >> 1) % SLOT_WAYS;

    for (size_t slot = first; slot < first + SLOT_WAYS; slot++)
        if (!hashes[slot] && slot != keep)
            return slot;
    return victim == keep ? victim ^ 1 : victim;
}

static inline void slot_store(uint64_t *hashes, uint16_t slot, uint64_t hash)
{
    hashes[slot] = hash | 1;
}

/* Finds a definition's id from the few words that it is made of, without building, hashing and
 * comparing its row. A cache of zeros is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    ID_CACHE_BITS = 12,
    ID_KEY_WORDS = 5
};

enum id_key_kind {
    KEY_SITE = 1,
    KEY_CALL_SHAPE,
    KEY_KERNEL_SHAPE,
};

struct id_key {
    enum id_key_kind kind;
    unsigned size; /* a constant for each kind, so that the loops below are unrolled */
    uint64_t words[ID_KEY_WORDS];
};

struct id_cache {
    struct cached_id {
        uint32_t kind, id;
        uint64_t words[ID_KEY_WORDS];
    } entries[1 << ID_CACHE_BITS];
};

#define ID_CACHE_INLINE static inline __attribute__((always_inline))

ID_CACHE_INLINE uint64_t id_key_word(uint32_t low, uint32_t high)
{
    return low | (uint64_t)high << 32;
}

ID_CACHE_INLINE struct cached_id *id_cache_entry(struct id_cache *cache, struct id_key key)
{
    uint64_t sum = key.kind;

#pragma GCC unroll 8
    for (unsigned i = 0; i < key.size; i++)
        sum = 9 * sum + key.words[i];
    sum ^= sum >> 29;
    return &cache->entries[sum * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ID_CACHE_BITS)];
}

/* -1 if it is not known. */
ID_CACHE_INLINE int64_t id_cache_find(struct id_cache *cache, struct id_key key)
{
    const struct cached_id *entry = id_cache_entry(cache, key);
    uint64_t difference = entry->kind ^ key.kind;

#pragma GCC unroll 8
    for (unsigned i = 0; i < key.size; i++)
        difference |= entry->words[i] ^ key.words[i];
    return __builtin_expect(difference != 0, 0) ? -1 : (int64_t)entry->id;
}

/* Returns `id`. */
static inline int64_t id_cache_keep(struct id_cache *cache, struct id_key key, int64_t id)
{
    struct cached_id *entry = id_cache_entry(cache, key);

    entry->kind = key.kind;
    entry->id = id;
    memcpy(entry->words, key.words, sizeof entry->words);
    return id;
}

/* Loops launch from the same few stacks. A walk depends only on where it starts and on the words
 * that it reads, so if those are what they were, its result is too. Comparing them needs no
 * lookups, and no load waits for another. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WALK_CACHE_STACKS = 1 << 12,
    WALK_CACHE_WORDS = 1 << 15
};

struct walk_cache {
    /* The words of all the stacks, each stack's in the order in which its walk read them. */
    size_t words_used, words_pending;
    bool pending_is_unusable;
    size_t stack_count;
    size_t refusals; /* since it filled up */
    struct cached_walk {
        uint64_t key;
        uint64_t hash;
        uint32_t first_word, word_count;
    } stacks[WALK_CACHE_STACKS];
    uint32_t offsets[WALK_CACHE_WORDS]; /* from the walk's start */
    uintptr_t values[WALK_CACHE_WORDS];
};

/* The hash of the stack that starts at `frame`. If it is not known, returns 0 and sets `key` for
 * walk_cache_keep(). */
uint64_t walk_cache_find(const struct walk_cache *cache, uintptr_t frame, uint64_t *key);

/* A walk says each word that it depends on, in order, between these two. */
static inline void walk_cache_begin(struct walk_cache *cache)
{
    cache->words_pending = cache->words_used;
    cache->pending_is_unusable = false;
}

static inline void walk_cache_note(struct walk_cache *cache, uintptr_t offset, uintptr_t value)
{
    if (cache->words_pending == WALK_CACHE_WORDS || offset > UINT32_MAX) {
        cache->pending_is_unusable = true;
        return;
    }
    cache->offsets[cache->words_pending] = offset;
    cache->values[cache->words_pending++] = value;
}

void walk_cache_keep(struct walk_cache *cache, uint64_t key, uint64_t hash);

void walk_cache_clear(struct walk_cache *cache);

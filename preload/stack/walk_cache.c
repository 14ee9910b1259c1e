#include "walk_cache.h"

#include "compiler.h"
#include "slot_cache.h"

/* Stacks form a tree. The first is found by the address at which its walk starts. Where a stack
 * differs from the one being compared, that word's position and value lead to the next candidate,
 * which is known to share all the words before it. */

static size_t position_of(const struct walk_cache *cache, uint64_t key)
{
    size_t at = key % WALK_CACHE_STACKS;

    while (cache->stacks[at].hash && cache->stacks[at].key != key)
        at = (at + 1) % WALK_CACHE_STACKS;
    return at;
}

HOT uint64_t walk_cache_find(const struct walk_cache *cache, uintptr_t frame, uint64_t *key_out)
{
    uint64_t key = hash_mix(frame, 0);

    for (size_t word = 0;; word++) {
        const struct cached_walk *stack = &cache->stacks[position_of(cache, key)];
        const uint32_t *offsets = cache->offsets + stack->first_word;
        const uintptr_t *values = cache->values + stack->first_word;
        uintptr_t value = 0;

        if (!stack->hash) {
            *key_out = key;
            return 0;
        }
        while (word < stack->word_count &&
               (value = *(const uintptr_t *)(frame + offsets[word])) == values[word])
            word++;
        if (word >= stack->word_count)
            return stack->hash;
        key = hash_mix(key + word, value);
    }
}

void walk_cache_clear(struct walk_cache *cache)
{
    if (cache->stack_count)
        memset(cache->stacks, 0, sizeof cache->stacks);
    cache->words_used = cache->stack_count = cache->refusals = 0;
    cache->pending_is_unusable = true;
}

void walk_cache_keep(struct walk_cache *cache, uint64_t key, uint64_t hash)
{
    /* Starting afresh at once would thrash where a loop has more stacks than fit. */
    enum {
        MAX_REFUSALS = 16 * WALK_CACHE_STACKS
    };

    if (cache->pending_is_unusable || cache->stack_count >= WALK_CACHE_STACKS / 2) {
        if (++cache->refusals > MAX_REFUSALS)
            walk_cache_clear(cache);
        return;
    }
    cache->stacks[position_of(cache, key)] = (struct cached_walk){
        key, hash, cache->words_used, cache->words_pending - cache->words_used};
    cache->words_used = cache->words_pending;
    cache->stack_count++;
}

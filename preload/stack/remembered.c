#include "remembered.h"

#include "slot_cache.h"

/* Stacks form a tree. The first is found by the address at which its walk starts. Where a stack
 * differs from the one being compared, that word's position and value lead to the next candidate,
 * which is known to share all the words before it. */

static size_t position_of(const struct remembered_stacks *memory, uint64_t key)
{
    size_t at = key % REMEMBERED_STACKS;

    while (memory->stacks[at].hash && memory->stacks[at].key != key)
        at = (at + 1) % REMEMBERED_STACKS;
    return at;
}

uint64_t remembered_find(const struct remembered_stacks *memory, uintptr_t frame, uint64_t *key_out)
{
    uint64_t key = hash_mix(frame, 0);

    for (size_t word = 0;; word++) {
        const struct remembered_stack *stack = &memory->stacks[position_of(memory, key)];
        const uint32_t *offsets = memory->offsets + stack->first_word;
        const uintptr_t *values = memory->values + stack->first_word;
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

void remembered_clear(struct remembered_stacks *memory)
{
    if (memory->stack_count)
        memset(memory->stacks, 0, sizeof memory->stacks);
    memory->words_used = memory->stack_count = memory->refusals = 0;
    memory->pending_is_unusable = true;
}

void remembered_keep(struct remembered_stacks *memory, uint64_t key, uint64_t hash)
{
    /* Starting afresh at once would thrash where a loop has more stacks than fit. */
    enum {
        PATIENCE = 16 * REMEMBERED_STACKS
    };

    if (memory->pending_is_unusable || memory->stack_count >= REMEMBERED_STACKS / 2) {
        if (++memory->refusals > PATIENCE)
            remembered_clear(memory);
        return;
    }
    memory->stacks[position_of(memory, key)] = (struct remembered_stack){
        key, hash, memory->words_used, memory->words_pending - memory->words_used};
    memory->words_used = memory->words_pending;
    memory->stack_count++;
}

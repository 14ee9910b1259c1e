/* Loops launch from the same few stacks. A walk depends only on where it starts and on the words
 * that it reads, so if those are what they were, its result is too. Comparing them needs no
 * lookups, and no load waits for another. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    REMEMBERED_STACKS = 1 << 12,
    REMEMBERED_WORDS = 1 << 15
};

struct remembered_stacks {
    /* The words of all the stacks, each stack's in the order in which its walk read them. */
    size_t words_used, words_pending;
    bool pending_is_unusable;
    size_t stack_count;
    size_t refusals; /* since it filled up */
    struct remembered_stack {
        uint64_t key;
        uint64_t hash;
        uint32_t first_word, word_count;
    } stacks[REMEMBERED_STACKS];
    uint32_t offsets[REMEMBERED_WORDS]; /* from the walk's start */
    uintptr_t values[REMEMBERED_WORDS];
};

/* The hash of the stack that starts at `frame`. If it is not known, returns 0 and sets `key` for
 * remembered_keep(). */
uint64_t remembered_find(const struct remembered_stacks *memory, uintptr_t frame, uint64_t *key);

/* A walk says each word that it depends on, in order, between these two. */
static inline void remembered_begin(struct remembered_stacks *memory)
{
    memory->words_pending = memory->words_used;
    memory->pending_is_unusable = false;
}

static inline void remembered_note(struct remembered_stacks *memory, uintptr_t offset,
                                   uintptr_t value)
{
    if (memory->words_pending == REMEMBERED_WORDS || offset > UINT32_MAX) {
        memory->pending_is_unusable = true;
        return;
    }
    memory->offsets[memory->words_pending] = offset;
    memory->values[memory->words_pending++] = value;
}

void remembered_keep(struct remembered_stacks *memory, uint64_t key, uint64_t hash);

void remembered_clear(struct remembered_stacks *memory);

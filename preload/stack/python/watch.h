/* Words of another thread's memory that a conclusion rests on. One system call checks them all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

enum {
    WATCH_WORDS = 512,
    WATCH_SPANS = 64,
    WATCH_BYTES = 32 << 10
};

struct word_watch {
    size_t word_count, span_count, byte_count;
    struct watched_word {
        uintptr_t address, value;
        size_t span;
    } words[WATCH_WORDS];
    struct iovec spans[WATCH_SPANS]; /* one a page, since pages are what the kernel charges for */
    char copy[WATCH_BYTES];
};

void watch_clear(struct word_watch *watch);

/* Add what matters most first: once it is full, the rest go unwatched. `watch` may be NULL. */
void watch_add(struct word_watch *watch, uintptr_t address, uintptr_t value);

/* Reads a word and watches it. False if it is not there. `watch` may be NULL. */
bool watch_read(struct word_watch *watch, uintptr_t address, uintptr_t *value);

bool watch_holds(struct word_watch *watch, pid_t own_pid);

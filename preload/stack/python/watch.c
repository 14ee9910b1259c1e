#include "watch.h"

#include "memory.h"

enum {
    PAGE = 4096
};

void watch_clear(struct word_watch *watch)
{
    watch->word_count = watch->span_count = watch->byte_count = 0;
}

void watch_add(struct word_watch *watch, uintptr_t address, uintptr_t value)
{
    size_t index = 0;

    if (!watch || watch->word_count == WATCH_WORDS || watch->span_count == WATCH_SPANS ||
        watch->byte_count + PAGE + sizeof value > WATCH_BYTES)
        return;
    while (index < watch->span_count &&
           (uintptr_t)watch->spans[index].iov_base / PAGE != address / PAGE)
        index++;
    if (index == watch->span_count)
        watch->spans[watch->span_count++] = (struct iovec){(void *)address, 0};

    struct iovec *span = &watch->spans[index];
    uintptr_t start = (uintptr_t)span->iov_base, end = start + span->iov_len;

    start = address < start ? address : start;
    end = address + sizeof value > end ? address + sizeof value : end;
    watch->byte_count += end - start - span->iov_len;
    *span = (struct iovec){(void *)start, end - start};
    watch->words[watch->word_count++] = (struct watched_word){address, value, index};
}

bool watch_read(struct word_watch *watch, uintptr_t address, uintptr_t *value)
{
    if (!peek(address, value, sizeof *value))
        return false;
    watch_add(watch, address, *value);
    return true;
}

bool watch_holds(struct word_watch *watch, pid_t own_pid)
{
    struct iovec copy = {watch->copy, watch->byte_count};
    uintptr_t shifts[WATCH_SPANS]; /* from an offset in the copy to an address */

    if (process_vm_readv(own_pid, &copy, 1, watch->spans, watch->span_count, 0) !=
        (ssize_t)copy.iov_len)
        return false;
    for (size_t i = 0, offset = 0; i < watch->span_count; offset += watch->spans[i++].iov_len)
        shifts[i] = (uintptr_t)watch->spans[i].iov_base - offset;
    for (const struct watched_word *word = watch->words; word < watch->words + watch->word_count;
         word++)
        if (word_at(watch->copy, word->address - shifts[word->span]) != word->value)
            return false;
    return true;
}

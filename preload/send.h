/* Puts records in a thread's ring. Call between thread_enter() and thread_leave(). */
#pragma once

#include "thread.h"

/* Kept free for the records that close something, so that what was pushed is always popped. Any
 * number of start/end ranges may be open, so their ends get only a share. */
enum {
    CLOSING_RESERVE = 2 * RANGE_MAX_DEPTH * 32,
    POP_RESERVE = CLOSING_RESERVE * 3 / 4
};

void *send_reserve_slowly(struct thread *thread, enum record_kind kind, uint32_t size,
                          uint32_t spare);

static inline void *send_reserve_sparing(struct thread *thread, enum record_kind kind, size_t size,
                                         uint32_t spare)
{
    uint32_t aligned = ring_align(size);
    struct record *record =
        likely(thread->announced) ? ring_reserve(&thread->writer, aligned, spare) : NULL;

    if (unlikely(!record))
        return send_reserve_slowly(thread, kind, aligned, spare);
    thread->dropping &= spare < CLOSING_RESERVE;
    *record = (struct record){.kind = kind, .size = aligned};
    return record;
}

/* Room for a record, with its header's kind and size set. If the ring is full this waits up to
 * 100 ms; failing that it returns NULL, at once, until there is room again. */
static inline void *send_reserve(struct thread *thread, enum record_kind kind, size_t size)
{
    return send_reserve_sparing(thread, kind, size, CLOSING_RESERVE);
}

static inline void *send_reserve_closing(struct thread *thread, enum record_kind kind, size_t size)
{
    return send_reserve_sparing(thread, kind, size, 0);
}

/* Copies into a reserved record all of `from` but its header. */
static inline void send_fill(struct record *header, const void *from, size_t size)
{
    memcpy(header + 1, (const struct record *)from + 1, size - sizeof *header);
}

static inline void send_commit(struct thread *thread, struct record *header, uint64_t time)
{
    header->time = time;
    ring_commit(&thread->writer, header->size);
}

/* Ends what a RECORD_PRODUCT or RECORD_COLLECTIVE began. */
static inline void send_library_end(struct thread *thread)
{
    struct record *record = send_reserve_closing(thread, RECORD_LIBRARY_END, sizeof *record);

    if (record)
        send_commit(thread, record, 0);
}

/* Counts a call, range or mark that could not be recorded. Needs no thread. */
void send_count_drop(void);

/* Likewise for what matters outside a window too: the end of a recorded range, a hold, a note. */
void send_count_drop_anywhere(void);

/* A text with its hash, which spares long names from being hashed at every use. */
struct text {
    const char *bytes;
    size_t length;
    uint64_t hash;
};

/* `bytes` may be NULL. */
static inline struct text text_of(const char *bytes)
{
    size_t length = bytes ? strnlen(bytes, RECORD_MAX_TEXT) : 0;
    return (struct text){bytes, length, hash_bytes(bytes, length)};
}

bool send_text_definition(struct thread *thread, uint16_t slot, const struct text *text);
int send_new_text(struct thread *thread, const struct text *text, uint16_t keep);

/* The text's slot: 0 if it is empty, -1 if it had to be sent and could not. Never evicts `keep`. */
static inline int send_text(struct thread *thread, const struct text *text, uint16_t keep)
{
    uint16_t slot = text->length ? slot_find(thread->texts, CACHED_TEXT_SLOTS, text->hash) : 0;
    return likely(slot || !text->length) ? slot : send_new_text(thread, text, keep);
}

void send_thread_name(struct thread *thread, int32_t id, const char *name);

/* If `entered` is NULL, this enters and leaves by itself. */
void send_note(struct thread *entered, enum report_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

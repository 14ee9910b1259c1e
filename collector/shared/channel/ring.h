/* A ring of records in shared memory, with one writer and one reader.
 * Committed records stay readable after the writer dies. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "records.h"

enum {
    RING_BYTES = 1 << 20,
    CACHE_LINE = 64
};

struct ring {
    /* Both count bytes since the beginning. Only the writer stores `head`, only the reader `tail`.
     */
    _Alignas(CACHE_LINE) _Atomic uint64_t head;
    _Alignas(CACHE_LINE) _Atomic uint64_t tail;
    _Alignas(CACHE_LINE) uint8_t bytes[RING_BYTES];
};

/* The writer's private view, which spares it the reader's cache line until room runs out. */
struct ring_writer {
    struct ring *ring;
    uint64_t head;
    uint64_t known_tail;
};

static inline uint32_t ring_align(size_t size)
{
    return (size + sizeof(struct record) - 1) & ~(sizeof(struct record) - 1);
}

struct record *ring_reserve_slowly(struct ring_writer *writer, uint32_t size, uint32_t spare);

/* Room for `size` bytes, from ring_align(), valid until ring_commit(). NULL unless `spare` bytes
 * would still be free after it. Never waits. */
static inline struct record *ring_reserve(struct ring_writer *writer, uint32_t size, uint32_t spare)
{
    size_t offset = writer->head % RING_BYTES;

    if (offset + size > RING_BYTES || writer->head + size + spare - writer->known_tail > RING_BYTES)
        return ring_reserve_slowly(writer, size, spare);
    return (struct record *)&writer->ring->bytes[offset];
}

/* The reader's core has a copy of every line that it read a lap ago, and a store to one waits until
 * that is given up. The program's next atomic operation would wait with it. So lines are asked for
 * ahead of need. On x86-64 this takes -mprfchw; without that it would be a prefetch for reading. */
static inline void ring_claim_ahead(const struct ring_writer *writer)
{
    enum {
        AHEAD = 8 * CACHE_LINE
    };

    __builtin_prefetch(&writer->ring->bytes[(writer->head + AHEAD) % RING_BYTES], 1);
    __builtin_prefetch(&writer->ring->bytes[(writer->head + AHEAD + CACHE_LINE) % RING_BYTES], 1);
}

/* Publishes the reservation. The release store pairs with the acquire load in ring_look(). */
static inline void ring_commit(struct ring_writer *writer, uint32_t size)
{
    writer->head += size;
    ring_claim_ahead(writer);
    atomic_store_explicit(&writer->ring->head, writer->head, memory_order_release);
}

/* The reader's private view. The writer may be broken, so nothing in the ring is trusted. */
struct ring_reader {
    struct ring *ring;
    uint64_t tail;
    uint64_t known_head;
    bool corrupt; /* something made no sense, and all that was in the ring was skipped */
};

/* Takes note of what has been committed so far; ring_peek() sees no further. */
void ring_look(struct ring_reader *reader);

/* Skips all that is in the ring, as corrupt. */
void ring_give_up(struct ring_reader *reader);

static inline void ring_advance(struct ring_reader *reader, const struct record *header)
{
    reader->tail += header->size;
}

/* The next record, with a checked copy of its header, or NULL. */
static inline const struct record *ring_peek(struct ring_reader *reader, struct record *header)
{
    while (reader->tail != reader->known_head) {
        size_t offset = reader->tail % RING_BYTES;
        const struct record *record = (const struct record *)&reader->ring->bytes[offset];

        *header = *(const volatile struct record *)record;
        if (header->size == 0 || header->size % sizeof *header || header->kind >= RECORD_KINDS ||
            header->size > RING_BYTES - offset || header->size > reader->known_head - reader->tail)
            ring_give_up(reader);
        else if (header->kind == RECORD_PADDING)
            ring_advance(reader, header);
        else
            return record;
    }
    return NULL;
}

/* Hands the room back. The release store pairs with the acquire load in ring_reserve_slowly(). */
static inline void ring_release(struct ring_reader *reader)
{
    atomic_store_explicit(&reader->ring->tail, reader->tail, memory_order_release);
}

#include "ring.h"

struct record *ring_reserve_slowly(struct ring_writer *writer, uint32_t size, uint32_t spare)
{
    struct ring *ring = writer->ring;
    uint32_t offset = writer->head % RING_BYTES;
    uint32_t padding = offset + size > RING_BYTES ? RING_BYTES - offset : 0;

    writer->known_tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
    if (writer->head + padding + size + spare - writer->known_tail > RING_BYTES)
        return NULL;
    if (padding) {
        *(struct record *)&ring->bytes[offset] = (struct record){RECORD_PADDING, .size = padding};
        ring_commit(writer, padding);
    }
    return (struct record *)&ring->bytes[writer->head % RING_BYTES];
}

static void give_up(struct ring_reader *reader)
{
    reader->corrupt = true;
    reader->tail = reader->known_head &= ~(sizeof(struct record) - 1);
}

void ring_look(struct ring_reader *reader)
{
    reader->known_head = atomic_load_explicit(&reader->ring->head, memory_order_acquire);
    if (reader->known_head - reader->tail > RING_BYTES)
        give_up(reader);
}

const struct record *ring_peek(struct ring_reader *reader, struct record *header)
{
    while (reader->tail != reader->known_head) {
        size_t offset = reader->tail % RING_BYTES;
        const struct record *record = (const struct record *)&reader->ring->bytes[offset];

        *header = *(const volatile struct record *)record;
        if (header->size == 0 || header->size % sizeof *header || header->kind >= RECORD_KINDS ||
            header->size > RING_BYTES - offset || header->size > reader->known_head - reader->tail)
            give_up(reader);
        else if (header->kind == RECORD_PADDING)
            ring_advance(reader, header);
        else
            return record;
    }
    return NULL;
}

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

void ring_give_up(struct ring_reader *reader)
{
    reader->corrupt = true;
    reader->tail = reader->known_head &= ~(sizeof(struct record) - 1);
}

void ring_look(struct ring_reader *reader)
{
    reader->known_head = atomic_load_explicit(&reader->ring->head, memory_order_acquire);
    if (reader->known_head - reader->tail > RING_BYTES)
        ring_give_up(reader);
}

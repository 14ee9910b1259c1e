#include "private.h"

struct memory *memory_new(struct tables *tables, struct facts *facts)
{
    struct memory *memory = g_new0(struct memory, 1);

    memory->tables = tables;
    memory->facts = facts;
    memory->allocations = live_allocations_new(sizeof(struct live_block));
    memory->tensors = live_allocations_new(sizeof(struct live_block));
    return memory;
}

void memory_free(struct memory *memory)
{
    live_allocations_free(memory->allocations);
    live_allocations_free(memory->tensors);
    g_free(memory);
}

struct memory_row live_block_row(const struct live_block *block)
{
    return (struct memory_row){
        .start = block->start,
        .thread = block->thread,
        .device = block->kind == MEMORY_PINNED ? -1 : block->device,
        .kind = block->kind,
        .flags = block->flags,
        .address = block->address,
        .bytes = block->bytes,
        .site = block->site,
    };
}

void memory_write_live(struct memory *memory, struct live_allocations *set, bool those_written,
                       int64_t time)
{
    struct live_walk walk = live_walk_begin(set);

    for (struct live_block *block; (block = live_walk_next(&walk));) {
        if (block->is_written != those_written)
            continue;

        struct memory_row row = live_block_row(block);
        row.start = MAX(time, row.start);
        row.flags |= MEMORY_RESTATED;
        if (row.flags & MEMORY_HAS_TOTALS) {
            row.total_allocated = memory->totals[block->device].allocated;
            row.total_reserved = memory->totals[block->device].reserved;
        }
        tables_add(memory->tables, set == memory->tensors ? TABLE_TENSOR : TABLE_MEMORY, &row);
        block->is_written = true;
    }
}

void memory_reveal(struct memory *memory, int64_t time)
{
    memory_write_live(memory, memory->allocations, false, time);
    memory_write_live(memory, memory->tensors, false, time);
}

void memory_restate(struct memory *memory, int64_t time)
{
    memory_write_live(memory, memory->allocations, true, time);
    memory_write_live(memory, memory->tensors, true, time);
}

static void move_sites(struct live_allocations *set, struct catalog_copier *copier)
{
    struct live_walk walk = live_walk_begin(set);

    for (struct live_block *block; (block = live_walk_next(&walk));)
        block->site = catalog_copy(copier, TABLE_SITE, block->site);
}

void memory_move(struct memory *memory, struct catalog_copier *copier)
{
    move_sites(memory->allocations, copier);
    move_sites(memory->tensors, copier);
}

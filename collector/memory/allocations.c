/* What CUDA's own calls allocate and free. */
#include "private.h"

/* By its address alone, since a free names no device. */
#define AT(where) (&(struct memory_row){.address = (int64_t)(where)})

/* Written even outside a window, or the trace would show the memory as held for ever. */
static void write_release(struct memory *memory, const struct live_block *allocation,
                          const struct call_row *call)
{
    struct memory_row row = live_block_row(allocation);

    row.start = call->start + call->duration;
    row.thread = call->thread;
    row.bytes = -row.bytes;
    row.site = call->site;
    if (allocation->is_written)
        tables_add(memory->tables, TABLE_MEMORY, &row);
}

/* An unmapping may cover several mappings, and says so by its size. */
static void release(struct memory *memory, uint64_t address, const struct call_row *call)
{
    const struct live_block *allocation;
    uint64_t released = 0;

    do {
        uint64_t at = address + released;
        allocation = live_allocations_find(memory->allocations, AT(at));
        if (allocation) {
            released += allocation->bytes;
            write_release(memory, allocation, call);
            live_allocations_remove(memory->allocations, AT(at));
        }
    } while (allocation && released < (uint64_t)call->bytes);
}

static void allocate(struct memory *memory, const struct call_record *record,
                     const struct call_row *call)
{
    if (live_allocations_count(memory->allocations) >= MAX_LIVE) {
        facts_note(memory->facts, NOTE_LOSS,
                   "Over 262,144 allocations were live at once. The rest are recorded as calls, "
                   "but missing from the memory report.");
        return;
    }

    /* Another thread's free can return after this call was given the same address. */
    release(memory, record->memory.address,
            &(struct call_row){.start = call->start + call->duration, .thread = call->thread});

    struct live_block *allocation =
        live_allocations_add(memory->allocations, AT(record->memory.address));
    *allocation = (struct live_block){
        .start = call->start + call->duration,
        .thread = (int32_t)call->thread,
        .device = record->memory.device,
        .kind = record->memory_kind,
        .flags = record->marks & MARK_POOLED ? MEMORY_POOLED : 0,
        .address = (int64_t)record->memory.address,
        .bytes = call->bytes,
        .site = call->site,
        .is_written = !(record->marks & MARK_OUTSIDE),
    };

    struct memory_row row = live_block_row(allocation);
    if (allocation->is_written)
        tables_add(memory->tables, TABLE_MEMORY, &row);
}

/* The address was given out again before this free returned. */
static bool was_allocated_during(struct memory *memory, uint64_t address,
                                 const struct call_row *call)
{
    const struct live_block *allocation = live_allocations_find(memory->allocations, AT(address));
    return allocation && allocation->start > call->start;
}

static void reset_device(struct memory *memory, int device, const struct call_row *call)
{
    struct live_walk walk = live_walk_begin(memory->allocations);

    for (struct live_block *allocation; (allocation = live_walk_next(&walk));) {
        if (allocation->device == device) {
            write_release(memory, allocation, call);
            live_walk_remove(&walk);
        }
    }
}

void memory_follow_call(struct memory *memory, const struct call_record *record,
                        const struct call_row *call)
{
    uint64_t address = record->memory.address;

    if (record->effect == EFFECT_ALLOCATE && address && call->bytes)
        allocate(memory, record, call);
    else if (record->effect == EFFECT_FREE && !was_allocated_during(memory, address, call))
        release(memory, address, call);
    else if (record->effect == EFFECT_RESET)
        reset_device(memory, record->memory.device, call);
}

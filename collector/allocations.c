#include "allocations.h"

#include "tracefile/live_allocations.h"

enum {
    MAX_LIVE = 1 << 18
};

struct tracked_allocation {
    uint64_t address;
    int64_t start, bytes;
    int32_t thread;
    int32_t device; /* whose context owns it, even if it is the host's memory */
    uint32_t site;
    uint8_t kind, flags;
    bool is_written;
};

struct allocations {
    struct tables *tables;
    struct facts *facts;
    struct live_allocations *live; /* struct tracked_allocation */
};

/* By its address alone, since a free names no device. */
#define AT(where) (&(struct memory_row){.address = (int64_t)(where)})

struct allocations *allocations_new(struct tables *tables, struct facts *facts)
{
    struct allocations *allocations = g_new(struct allocations, 1);

    allocations->tables = tables;
    allocations->facts = facts;
    allocations->live = live_allocations_new(sizeof(struct tracked_allocation));
    return allocations;
}

void allocations_free(struct allocations *allocations)
{
    live_allocations_free(allocations->live);
    g_free(allocations);
}

static struct memory_row row_of(const struct tracked_allocation *allocation)
{
    return (struct memory_row){
        .start = allocation->start,
        .thread = allocation->thread,
        .device = allocation->kind == MEMORY_PINNED ? -1 : allocation->device,
        .kind = allocation->kind,
        .flags = allocation->flags,
        .address = (int64_t)allocation->address,
        .bytes = allocation->bytes,
        .site = allocation->site,
    };
}

/* Written even outside a window, or the trace would show the memory as held for ever. */
static void write_release(struct allocations *allocations,
                          const struct tracked_allocation *allocation, const struct call_row *call)
{
    struct memory_row row = row_of(allocation);

    row.start = call->start + call->duration;
    row.thread = call->thread;
    row.bytes = -row.bytes;
    row.site = call->site;
    if (allocation->is_written)
        tables_add(allocations->tables, TABLE_MEMORY, &row);
}

/* An unmapping may cover several mappings, and says so by its size. */
static void release(struct allocations *allocations, uint64_t address, const struct call_row *call)
{
    const struct tracked_allocation *allocation;
    uint64_t released = 0;

    do {
        uint64_t at = address + released;
        allocation = live_allocations_find(allocations->live, AT(at));
        if (allocation) {
            released += allocation->bytes;
            write_release(allocations, allocation, call);
            live_allocations_remove(allocations->live, AT(at));
        }
    } while (allocation && released < (uint64_t)call->bytes);
}

static void allocate(struct allocations *allocations, const struct call_record *record,
                     const struct call_row *call)
{
    if (live_allocations_count(allocations->live) >= MAX_LIVE) {
        facts_note(allocations->facts, NOTE_LOSS,
                   "Over 262,144 allocations were live at once. The rest are recorded as calls, "
                   "but missing from the memory report.");
        return;
    }

    /* Another thread's free can return after this call was given the same address. */
    release(allocations, record->memory.address,
            &(struct call_row){.start = call->start + call->duration, .thread = call->thread});

    struct tracked_allocation *allocation =
        live_allocations_add(allocations->live, AT(record->memory.address));
    *allocation = (struct tracked_allocation){
        .start = call->start + call->duration,
        .thread = (int32_t)call->thread,
        .device = record->memory.device,
        .kind = record->memory_kind,
        .flags = record->marks & MARK_POOLED ? MEMORY_POOLED : 0,
        .address = record->memory.address,
        .bytes = call->bytes,
        .site = call->site,
        .is_written = !(record->marks & MARK_OUTSIDE),
    };

    struct memory_row row = row_of(allocation);
    if (allocation->is_written)
        tables_add(allocations->tables, TABLE_MEMORY, &row);
}

/* The address was given out again before this free returned. */
static bool was_allocated_during(struct allocations *allocations, uint64_t address,
                                 const struct call_row *call)
{
    const struct tracked_allocation *allocation =
        live_allocations_find(allocations->live, AT(address));
    return allocation && allocation->start > call->start;
}

static void reset_device(struct allocations *allocations, int device, const struct call_row *call)
{
    struct live_walk walk = live_walk_begin(allocations->live);

    for (struct tracked_allocation *allocation; (allocation = live_walk_next(&walk));) {
        if (allocation->device == device) {
            write_release(allocations, allocation, call);
            live_walk_remove(&walk);
        }
    }
}

void allocations_follow(struct allocations *allocations, const struct call_record *record,
                        const struct call_row *call)
{
    uint64_t address = record->memory.address;

    if (record->effect == EFFECT_ALLOCATE && address && call->bytes)
        allocate(allocations, record, call);
    else if (record->effect == EFFECT_FREE && !was_allocated_during(allocations, address, call))
        release(allocations, address, call);
    else if (record->effect == EFFECT_RESET)
        reset_device(allocations, record->memory.device, call);
}

static void write_live(struct allocations *allocations, bool those_written, int64_t time)
{
    struct live_walk walk = live_walk_begin(allocations->live);

    for (struct tracked_allocation *allocation; (allocation = live_walk_next(&walk));) {
        if (allocation->is_written != those_written)
            continue;

        struct memory_row row = row_of(allocation);
        row.start = MAX(time, row.start);
        row.flags |= MEMORY_RESTATED;
        tables_add(allocations->tables, TABLE_MEMORY, &row);
        allocation->is_written = true;
    }
}

void allocations_reveal(struct allocations *allocations, int64_t time)
{
    write_live(allocations, false, time);
}

void allocations_restate(struct allocations *allocations, int64_t time)
{
    write_live(allocations, true, time);
}

void allocations_move(struct allocations *allocations, struct catalog_copier *copier)
{
    struct live_walk walk = live_walk_begin(allocations->live);

    for (struct tracked_allocation *allocation; (allocation = live_walk_next(&walk));)
        allocation->site = catalog_copy(copier, TABLE_SITE, allocation->site);
}

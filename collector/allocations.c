#include "allocations.h"

#include "facts.h"
#include "tracefile/wide_hash.h"

enum {
    MAX_LIVE = 1 << 18
};

struct allocation {
    struct memory_row row;
    bool is_written;
};

struct allocations {
    GHashTable *live; /* by address */
};

struct allocations *allocations_new(void)
{
    struct allocations *allocations = g_new(struct allocations, 1);

    allocations->live = g_hash_table_new_full(wide_hash_at, g_int64_equal, NULL, g_free);
    return allocations;
}

void allocations_free(struct allocations *allocations)
{
    g_hash_table_unref(allocations->live);
    g_free(allocations);
}

/* Written even outside a window, or the trace would show the memory as held for ever. */
static void write_release(struct collector *collector, const struct allocation *allocation,
                          const struct call_row *call)
{
    struct memory_row row = allocation->row;

    row.start = call->start + call->duration;
    row.thread = call->thread;
    row.bytes = -row.bytes;
    row.site = call->site;
    if (allocation->is_written)
        collector_write(collector, TABLE_MEMORY, &row);
}

/* An unmapping may cover several mappings, and says so by its size. */
static void release(struct collector *collector, uint64_t address, const struct call_row *call)
{
    const struct allocation *allocation;
    uint64_t released = 0;

    do {
        uint64_t at = address + released;
        allocation = g_hash_table_lookup(collector->allocations->live, &at);
        if (allocation) {
            released += allocation->row.bytes;
            write_release(collector, allocation, call);
            g_hash_table_remove(collector->allocations->live, &at);
        }
    } while (allocation && released < (uint64_t)call->bytes);
}

static void allocate(struct collector *collector, const struct call_record *record,
                     const struct call_row *call)
{
    if (g_hash_table_size(collector->allocations->live) >= MAX_LIVE) {
        facts_note(collector, NOTE_LOSS,
                   "Over 262,144 allocations were live at once. The rest are recorded as calls, "
                   "but missing from the memory report.");
        return;
    }

    struct allocation *allocation = g_new(struct allocation, 1);
    allocation->row = (struct memory_row){
        .start = call->start + call->duration,
        .thread = call->thread,
        .device = record->memory_kind == MEMORY_PINNED ? -1 : record->memory.device,
        .kind = record->memory_kind,
        .flags = record->marks & MARK_POOLED ? MEMORY_POOLED : 0,
        .address = (int64_t)record->memory.address,
        .bytes = call->bytes,
        .site = call->site,
    };
    /* Another thread's free can return after this call was given the same address. */
    release(collector, record->memory.address,
            &(struct call_row){.start = allocation->row.start, .thread = call->thread});
    allocation->is_written = !(record->marks & MARK_OUTSIDE);
    if (allocation->is_written)
        collector_write(collector, TABLE_MEMORY, &allocation->row);
    g_hash_table_replace(collector->allocations->live, &allocation->row.address, allocation);
}

/* The address was given out again before this free returned. */
static bool was_allocated_during(struct collector *collector, uint64_t address,
                                 const struct call_row *call)
{
    const struct allocation *allocation =
        g_hash_table_lookup(collector->allocations->live, &address);
    return allocation && allocation->row.start > call->start;
}

static void reset_device(struct collector *collector, int device, const struct call_row *call)
{
    struct allocation *allocation;
    GHashTableIter each;

    g_hash_table_iter_init(&each, collector->allocations->live);
    while (g_hash_table_iter_next(&each, NULL, (void **)&allocation)) {
        if (allocation->row.device == device) {
            write_release(collector, allocation, call);
            g_hash_table_iter_remove(&each);
        }
    }
}

void allocations_follow(struct collector *collector, const struct call_record *record,
                        const struct call_row *call)
{
    uint64_t address = record->memory.address;

    if (record->effect == EFFECT_ALLOCATE && address && call->bytes)
        allocate(collector, record, call);
    else if (record->effect == EFFECT_FREE && !was_allocated_during(collector, address, call))
        release(collector, address, call);
    else if (record->effect == EFFECT_RESET)
        reset_device(collector, record->memory.device, call);
}

static void write_live(struct collector *collector, bool those_written, int64_t time)
{
    struct allocation *allocation;
    GHashTableIter each;

    g_hash_table_iter_init(&each, collector->allocations->live);
    while (g_hash_table_iter_next(&each, NULL, (void **)&allocation)) {
        if (allocation->is_written != those_written)
            continue;

        struct memory_row row = allocation->row;
        row.start = MAX(time, row.start);
        row.flags |= MEMORY_RESTATED;
        collector_write(collector, TABLE_MEMORY, &row);
        allocation->is_written = true;
    }
}

void allocations_reveal(struct collector *collector, int64_t time)
{
    write_live(collector, false, time);
}

void allocations_restate(struct collector *collector)
{
    write_live(collector, true, collector->drained_until);
}

void allocations_move(struct collector *collector, struct catalog_copier *copier)
{
    struct allocation *allocation;
    GHashTableIter each;

    g_hash_table_iter_init(&each, collector->allocations->live);
    while (g_hash_table_iter_next(&each, NULL, (void **)&allocation))
        catalog_copy_references(copier, TABLE_MEMORY, &allocation->row);
}

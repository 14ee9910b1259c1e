#include "tensors.h"

#include "tracefile/live_allocations.h"

enum {
    MAX_LIVE = 1 << 18,
    MAX_DEVICES = 128, /* PyTorch numbers them in a signed byte */
};

struct live_tensor {
    int64_t address, bytes;
    int32_t thread;
    uint32_t site;
    int8_t device;
    bool is_written;
};

struct tensors {
    struct tables *tables;
    struct facts *facts;
    struct live_allocations *live; /* struct live_tensor */
    struct allocator_totals {
        int64_t allocated, reserved;
    } totals[MAX_DEVICES];
};

struct tensors *tensors_new(struct tables *tables, struct facts *facts)
{
    struct tensors *tensors = g_new0(struct tensors, 1);

    tensors->tables = tables;
    tensors->facts = facts;
    tensors->live = live_allocations_new(sizeof(struct live_tensor));
    return tensors;
}

void tensors_free(struct tensors *tensors)
{
    live_allocations_free(tensors->live);
    g_free(tensors);
}

static void allocate(struct tensors *tensors, const struct memory_row *row, bool is_in_window)
{
    if (is_in_window)
        tables_add(tensors->tables, TABLE_TENSOR, row);
    if (live_allocations_count(tensors->live) < MAX_LIVE)
        *(struct live_tensor *)live_allocations_add(tensors->live, row) =
            (struct live_tensor){row->address, row->bytes,          (int32_t)row->thread,
                                 row->site,    (int8_t)row->device, is_in_window};
    else
        facts_note(tensors->facts, NOTE_WARNING,
                   "Over 262,144 tensors were live at once. The memory report may lack the lines "
                   "of the rest, though not their size.");
}

/* Written even outside a window, or the trace would show the memory as held for ever. There the
 * totals are left out, since they count tensors that the trace does not have yet. */
static void release(struct tensors *tensors, struct memory_row row, bool is_in_window)
{
    const struct live_tensor *tensor = live_allocations_find(tensors->live, &row);

    if (!is_in_window) {
        row.flags &= ~MEMORY_HAS_TOTALS;
        row.total_allocated = row.total_reserved = 0;
    }
    if (is_in_window || (tensor && tensor->is_written))
        tables_add(tensors->tables, TABLE_TENSOR, &row);
    live_allocations_remove(tensors->live, &row);
}

void tensors_add(struct tensors *tensors, const struct memory_row *row, bool is_in_window)
{
    if (row->device < 0 || row->device >= MAX_DEVICES)
        return facts_note_corruption(tensors->facts);

    tensors->totals[row->device] =
        (struct allocator_totals){row->total_allocated, row->total_reserved};
    if (row->refused_bytes) {
        if (!is_in_window)
            tensors_reveal(tensors, row->start);
        tables_add(tensors->tables, TABLE_TENSOR, row);
    } else if (row->address && row->bytes > 0) {
        allocate(tensors, row, is_in_window);
    } else if (row->address && row->bytes < 0) {
        release(tensors, *row, is_in_window);
    }
}

static void write_live(struct tensors *tensors, bool those_written, int64_t time)
{
    struct live_tensor *tensor;

    for (struct live_walk walk = live_walk_begin(tensors->live);
         (tensor = live_walk_next(&walk));) {
        if (tensor->is_written != those_written)
            continue;

        const struct allocator_totals *totals = &tensors->totals[tensor->device];
        struct memory_row row = {
            .start = time,
            .thread = tensor->thread,
            .device = tensor->device,
            .kind = MEMORY_DEVICE,
            .flags = MEMORY_FRAMEWORK | MEMORY_RESTATED | MEMORY_HAS_TOTALS,
            .address = tensor->address,
            .bytes = tensor->bytes,
            .site = tensor->site,
            .total_allocated = totals->allocated,
            .total_reserved = totals->reserved,
        };
        tables_add(tensors->tables, TABLE_TENSOR, &row);
        tensor->is_written = true;
    }
}

void tensors_reveal(struct tensors *tensors, int64_t time)
{
    write_live(tensors, false, time);
}

void tensors_restate(struct tensors *tensors, int64_t time)
{
    write_live(tensors, true, time);
}

void tensors_move(struct tensors *tensors, struct catalog_copier *copier)
{
    struct live_tensor *tensor;

    for (struct live_walk walk = live_walk_begin(tensors->live); (tensor = live_walk_next(&walk));)
        tensor->site = catalog_copy(copier, TABLE_SITE, tensor->site);
}

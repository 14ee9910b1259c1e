/* The blocks of PyTorch's allocator. */
#include "private.h"

static void allocate(struct memory *memory, const struct memory_row *row, bool is_in_window)
{
    if (is_in_window)
        tables_add(memory->tables, TABLE_TENSOR, row);
    if (live_allocations_count(memory->tensors) < MAX_LIVE)
        *(struct live_block *)live_allocations_add(memory->tensors, row) = (struct live_block){
            .address = row->address,
            .start = row->start,
            .bytes = row->bytes,
            .thread = (int32_t)row->thread,
            .device = (int32_t)row->device,
            .site = row->site,
            .kind = row->kind,
            .flags = row->flags,
            .is_written = is_in_window,
        };
    else
        facts_note(memory->facts, NOTE_WARNING,
                   "Over 262,144 tensors were live at once. The memory report may lack the lines "
                   "of the rest, though not their size.");
}

/* Written even outside a window, or the trace would show the memory as held for ever. There the
 * totals are left out, since they count tensors that the trace does not have yet. */
static void release(struct memory *memory, struct memory_row row, bool is_in_window)
{
    const struct live_block *tensor = live_allocations_find(memory->tensors, &row);

    if (!is_in_window) {
        row.flags &= ~MEMORY_HAS_TOTALS;
        row.total_allocated = row.total_reserved = 0;
    }
    if (is_in_window || (tensor && tensor->is_written))
        tables_add(memory->tables, TABLE_TENSOR, &row);
    live_allocations_remove(memory->tensors, &row);
}

void memory_follow_tensor(struct memory *memory, const struct memory_row *row, bool is_in_window)
{
    if (row->device < 0 || row->device >= MAX_DEVICES)
        return facts_note_corruption(memory->facts);

    memory->totals[row->device] =
        (struct allocator_totals){row->total_allocated, row->total_reserved};
    if (row->refused_bytes) {
        if (!is_in_window)
            memory_write_live(memory, memory->tensors, false, row->start);
        tables_add(memory->tables, TABLE_TENSOR, row);
    } else if (row->address && row->bytes > 0) {
        allocate(memory, row, is_in_window);
    } else if (row->address && row->bytes < 0) {
        release(memory, *row, is_in_window);
    }
}

/* One process's selected events in order of time, as the timeline formats need them. Rows of kinds
 * that this version does not know are left out, and so are allocations that are only restated. */
#pragma once

#include "run/events.h"

struct walk;

/* With `gpu_by_launch`, GPU work follows its launch call, and has that call's correlation id. */
struct walk *walk_open(struct run *run, const struct process *process, bool gpu_by_launch);
void walk_close(struct walk *walk);
typedef struct walk Walk;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Walk, walk_close)

/* Valid until the next call; NULL at the end. */
const struct item *walk_next(struct walk *walk);

/* After a memory row: the bytes now in use on its device, from its allocator. */
int64_t walk_bytes_in_use(const struct walk *walk);

/* After a GPU row, with `gpu_by_launch`: whether the filters passed its launch. */
bool walk_gave_launch(const struct walk *walk);

/* After a range: its name, counters included. An operator of emit_nvtx has its own alone. */
const char *walk_range_name(struct walk *walk, bool bare_operator);

/* The thread of the latest row, if that is its first; rows of the GPU have none. */
bool walk_met_thread(const struct walk *walk, int64_t *thread);

/* As PyTorch calls it. */
static inline const char *gpu_work_category(const struct gpu_row *work)
{
    return work->kind == GPU_KERNEL   ? "kernel"
           : work->kind == GPU_MEMCPY ? "gpu_memcpy"
                                      : "gpu_memset";
}

/* Static and dynamic together. A damaged trace's numbers wrap. */
static inline int64_t shape_shared_bytes(const struct shape_row *shape)
{
    return (int64_t)((uint64_t)shape->static_shared + (uint64_t)shape->dynamic_shared);
}

/* For formats with one level for each GPU: recorded tensors lie within CUDA's allocations. */
static inline bool item_is_recorded_tensor(const struct item *item)
{
    return item->table == TABLE_MEMORY && item->memory->flags & MEMORY_FRAMEWORK &&
           item->process->row.source == SOURCE_RECORDED;
}

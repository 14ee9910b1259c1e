#include "analysis/memory/owners.h"
#include "commands/flame/flame_stacks.h"

/* For each process and GPU, the tensors if they are known, or else what CUDA handed out. */
static GPtrArray *choose_usages(const GPtrArray *all)
{
    GPtrArray *chosen = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++) {
        const struct memory_usage *usage = all->pdata[i];
        if (usage->device >= 0 && !memory_usage_backs_tensors(all, usage))
            g_ptr_array_add(chosen, all->pdata[i]);
    }
    return chosen;
}

void flame_memory_stacks(struct run *run, struct attribution *attribution,
                         void (*visit)(const struct flame_stack *stack, void *data), void *data)
{
    static const struct shown_frame unseen = {SHOWN_NOTE, .name = "[before the trace]"};
    static const struct shown_frame unknown = {SHOWN_NOTE, .name = "[no stack]"};
    g_autoptr(GPtrArray) all = memory_usage_by_allocator(run, NULL, 1);
    g_autoptr(GPtrArray) usages = choose_usages(all);
    g_autoptr(GArray) shares = memory_shares(usages, AT_PEAK, true, attribution);

    if (!usages->len && !run->filtered)
        run_warn(run, "the run has no allocations on a GPU, so the graph is empty");
    if (usages->len > 1)
        run_warn(run, "the graph adds up %u peaks; choose one with --rank or --device",
                 usages->len);
    for (guint i = 0; i < shares->len; i++) {
        const struct memory_share *share = &g_array_index(shares, struct memory_share, i);
        const GArray *frames =
            attribution_frames(attribution, &(struct launch_place){.site = share->site});
        struct flame_stack stack = {(const struct shown_frame *)frames->data, frames->len,
                                    share->amount.bytes, share->amount.count};

        if (!stack.depth) {
            stack.frames = share->amount.count ? &unknown : &unseen;
            stack.depth = 1;
        }
        visit(&stack, data);
    }
}

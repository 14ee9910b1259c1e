#include "analysis/path/peers.h"

#include "analysis/kernel_class.h"
#include "base/intervals.h"

struct waiting {
    struct kernel_classes *classes;
    int64_t *by_process;
};

static void sum_collectives(const struct batch *batch, void *data)
{
    struct waiting *waiting = data;
    int64_t total = 0;

    for (size_t i = 0; i < batch->count; i++)
        if (kernel_communicates(kernel_class_of(waiting->classes, &batch->gpu[i])))
            add_saturating(&total, batch->gpu[i].duration);
    __atomic_fetch_add(&waiting->by_process[batch->process->index], total, __ATOMIC_RELAXED);
}

/* Each of `peers` is a key to sort by and a process. */
static void sort_by_waiting(struct run *run, struct interval *peers, size_t count)
{
    g_autoptr(KernelClasses) classes = kernel_classes_new(run);
    g_autofree int64_t *by_process = g_new0(int64_t, run->processes->len);

    run_scan(run, &(struct query){.events = GPU_EVENTS}, sum_collectives,
             &(struct waiting){classes, by_process});
    for (size_t i = 0; i < count; i++)
        peers[i].first = by_process[peers[i].last] & INT64_MAX;
    intervals_sort(peers, count);
}

void peers_choose(struct run *run, size_t limit, bool *is_followed, struct graph_coverage *coverage)
{
    g_autofree struct interval *peers = g_new0(struct interval, run->processes->len);
    size_t count = 0;

    for (guint i = 0; i < run->processes->len; i++)
        if (run_process(run, i) != coverage->lead && !run_process(run, i)->is_auxiliary)
            peers[count++].last = i;

    size_t room = MIN(count, limit - 1), latest = (room + 1) / 2;
    if (room < count)
        sort_by_waiting(run, peers, count);
    for (size_t i = 0; i < room; i++) {
        size_t place =
            i < latest ? i : latest + (i - latest + 1) * (count - latest) / (room - latest) - 1;
        is_followed[peers[place].last] = true;
    }
    is_followed[coverage->lead->index] = true;
    coverage->rank_count = room + 1;
    coverage->rank_total = count + 1;
}

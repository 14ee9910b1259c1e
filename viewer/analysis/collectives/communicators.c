#include "analysis/collectives/communicators.h"

#include "analysis/ranks_present.h"
#include "base/order.h"
#include "base/tally.h"

enum {
    MAX_MEMBERSHIPS = 1 << 20
};

struct membership {
    string_id group;
    int64_t order, process, size;
};

struct membership_scan {
    const struct run *run;
    struct tally *seen; /* keyed by the fields of a membership */
};

static void note_members(const struct batch *batch, void *data)
{
    const struct membership_scan *scan = data;

    for (size_t i = 0; batch->process->row.source == SOURCE_RECORDED && i < batch->count; i++) {
        collective_id id =
            batch->table == TABLE_GPU ? batch->gpu[i].collective : batch->range[i].collective;
        const struct collective_row *row = id ? catalog_collective(scan->run->catalog, id) : NULL;

        if (row && row->group)
            tally_at(
                scan->seen, batch->worker,
                TALLY_KEY(row->group, row->group_order, batch->process->index, row->group_size));
    }
}

static int in_nccl_order(const void *left, const void *right)
{
    const struct membership *a = left, *b = right;

    return compare_int64(a->order, b->order) ?: compare_int64(a->process, b->process)
           ?: compare_int64(a->group, b->group);
}

static bool may_have_any(const struct run *run)
{
    bool any_recorded = false;

    for (guint i = 0; i < run->processes->len; i++)
        any_recorded |= run_process(run, i)->row.source == SOURCE_RECORDED;
    return any_recorded && catalog_size(run->catalog, TABLE_COLLECTIVE) > 1;
}

static GArray *find_memberships(struct run *run)
{
    static const struct tally_type presence = {.size = sizeof(int64_t)};
    g_autoptr(Tally) seen = tally_new(&presence, MAX_MEMBERSHIPS, run->workers);
    GArray *memberships = g_array_new(FALSE, FALSE, sizeof(struct membership));

    if (may_have_any(run))
        run_scan(run,
                 &(struct query){.context = GPU_EVENTS | RANGE_EVENTS, .context_from_origin = true},
                 note_members, &(struct membership_scan){run, seen});
    for (size_t i = 0, count = tally_finish(seen); i < count && tally_key(seen, i); i++) {
        const struct tally_key *key = tally_key(seen, i);
        struct membership one = {key->part[0].number, key->part[1].number, key->part[2].number,
                                 key->part[3].number};
        g_array_append_val(memberships, one);
    }
    g_array_sort(memberships, in_nccl_order);
    return memberships;
}

static void communicator_free(void *data)
{
    struct communicator *communicator = data;

    g_ptr_array_unref(communicator->members);
    g_free(communicator);
}

static void add_member(struct communicators *communicators, const struct run *run,
                       const struct membership *membership)
{
    void *group = GSIZE_TO_POINTER(membership->group);
    struct communicator *communicator = g_hash_table_lookup(communicators->by_group, group);
    const struct process *process = run_process(run, membership->process);

    if (!communicator) {
        communicator = g_new(struct communicator, 1);
        *communicator = (struct communicator){membership->group, .members = g_ptr_array_new()};
        g_ptr_array_add(communicators->all, communicator);
        g_hash_table_insert(communicators->by_group, group, communicator);
    }
    communicator->size = MAX(communicator->size, MIN(membership->size, INT32_MAX));
    if (!communicator_place(communicator, process))
        g_ptr_array_add(communicator->members, (void *)process);
}

struct communicators *communicators_find(struct run *run)
{
    struct communicators *communicators = g_new(struct communicators, 1);
    g_autoptr(GArray) memberships = find_memberships(run);
    g_autoptr(GArray) missing = ranks_present(run).missing;

    communicators->all = g_ptr_array_new_with_free_func(communicator_free);
    communicators->by_group = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < memberships->len; i++)
        add_member(communicators, run, &g_array_index(memberships, struct membership, i));

    /* One that was split off does not tell its size, but its members can be counted. */
    for (guint i = 0; i < communicators->all->len && !missing->len; i++) {
        struct communicator *communicator = communicators->all->pdata[i];
        communicator->size = communicator->size ?: communicator->members->len;
    }
    return communicators;
}

void communicators_free(struct communicators *communicators)
{
    if (!communicators)
        return;
    g_hash_table_unref(communicators->by_group);
    g_ptr_array_unref(communicators->all);
    g_free(communicators);
}

int64_t communicator_place(const struct communicator *communicator, const struct process *process)
{
    guint index;

    return g_ptr_array_find(communicator->members, process, &index) ? index + 1 : 0;
}

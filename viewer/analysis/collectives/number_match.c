#include "analysis/collectives/number_match.h"

#include <string.h>

enum {
    MAX_WAITING_PARTS = 1 << 21
};

/* Which collective. */
struct identity {
    string_id group;
    int64_t number;
    int64_t places[2]; /* of a send and its receive, the lower first */
    int64_t replay;    /* a graph repeats the number that it captured */
};

struct number_matcher {
    const struct run *run;
    const struct communicators *communicators;
    collective_matched_fn *matched;
    void *data;
    bool has_every_replay;
    GHashTable *waiting; /* by identity: an array of the parts so far */
    GHashTable *replays; /* by identity, with the process in place of `replay`: a count */
    size_t waiting_parts;
    int64_t offered;
};

static guint identity_hash(const void *key)
{
    const uint64_t *words = key;
    uint64_t hash = 0;

    for (size_t i = 0; i < sizeof(struct identity) / sizeof *words; i++)
        hash = (hash + words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 32;
}

static gboolean identity_equal(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct identity)) == 0;
}

static bool has_every_replay(const struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);
        if (process->windows->len || process->lost_its_start || process->dropped_count)
            return false;
    }
    return !run->filtered;
}

struct number_matcher *number_matcher_new(const struct run *run,
                                          const struct communicators *communicators,
                                          collective_matched_fn *matched, void *data)
{
    struct number_matcher *matcher = g_new(struct number_matcher, 1);

    *matcher = (struct number_matcher){
        run,
        communicators,
        matched,
        data,
        has_every_replay(run),
        .waiting = g_hash_table_new_full(identity_hash, identity_equal, g_free,
                                         (GDestroyNotify)g_array_unref),
        .replays = g_hash_table_new_full(identity_hash, identity_equal, g_free, NULL),
    };
    return matcher;
}

void number_matcher_free(struct number_matcher *matcher)
{
    if (!matcher)
        return;
    g_hash_table_unref(matcher->waiting);
    g_hash_table_unref(matcher->replays);
    g_free(matcher);
}

static int64_t count_replay(struct number_matcher *matcher, struct identity own, size_t process)
{
    own.replay = (int64_t)process;

    gsize count = GPOINTER_TO_SIZE(g_hash_table_lookup(matcher->replays, &own)) + 1;
    g_hash_table_insert(matcher->replays, g_memdup2(&own, sizeof own), GSIZE_TO_POINTER(count));
    return (int64_t)count;
}

static void add_part(struct number_matcher *matcher, const struct identity *identity,
                     struct collective_part part, size_t wanted)
{
    /* So many can only be those whose partners are not in the trace. */
    if (matcher->waiting_parts++ == MAX_WAITING_PARTS) {
        g_hash_table_remove_all(matcher->waiting);
        matcher->waiting_parts = 1;
    }

    GArray *parts = g_hash_table_lookup(matcher->waiting, identity);
    if (!parts) {
        parts = g_array_new(FALSE, FALSE, sizeof part);
        g_hash_table_insert(matcher->waiting, g_memdup2(identity, sizeof *identity), parts);
        matcher->offered++;
    }
    g_array_append_val(parts, part);
    if (parts->len < wanted)
        return;
    matcher->matched((const struct collective_part *)parts->data, wanted, matcher->data);
    matcher->waiting_parts -= wanted;
    g_hash_table_remove(matcher->waiting, identity);
}

bool number_matcher_add(struct number_matcher *matcher, const struct item *item)
{
    const struct gpu_row *work = item->gpu;
    const struct collective_row *row = catalog_collective(matcher->run->catalog, work->collective);
    const struct communicator *communicator = communicator_of(matcher->communicators, row);
    struct identity identity = {row->group, .number = work->collective_number};

    if (!identity.number || !communicator || !communicator_is_whole(communicator) ||
        communicator->size < 2 || (work->graph && !matcher->has_every_replay))
        return false;
    if (row->peer) {
        int64_t own = communicator_place(communicator, item->process);
        if (own == row->peer)
            return false;
        identity.places[0] = MIN(own, row->peer);
        identity.places[1] = MAX(own, row->peer);
    }
    if (work->graph)
        identity.replay = count_replay(matcher, identity, item->process->index);
    if (gpu_is_timed(work))
        add_part(matcher, &identity,
                 (struct collective_part){item->process->index, work->duration, work->collective},
                 row->peer ? 2 : communicator->size);
    return true;
}

int64_t number_matcher_offered(const struct number_matcher *matcher)
{
    return matcher->offered;
}

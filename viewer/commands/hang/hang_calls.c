#include "commands/hang/hang_calls.h"

#include "analysis/activity.h"
#include "base/order.h"
#include "base/tally.h"

enum {
    /* Of each series, the last so many calls are compared. A host gets no further ahead of a stuck
     * GPU than its queue of launches is long. */
    KEPT_COLLECTIVES = 1024,
    KEPT_PAIRS = 64,
    MAX_SERIES = 1 << 20,
};

/* One process's collectives on a communicator, or its sends to one peer, or its receives. */
struct series {
    int64_t last;
    size_t capacity;
    struct kept_call {
        int64_t number;
        collective_id collective;
    } * calls; /* by number, modulo the capacity */
};

/* The series that must agree, each with its process. A series is NULL if it has no call. */
struct party {
    const struct process *process;
    const struct series *series;
};

struct comparer {
    const struct run *run;
    struct call_comparison *result;
    struct tally *series; /* by group, process, peer and whether it receives */
    GMutex lock;
    bool *is_behind, *is_ahead;    /* by process */
    const struct process *suspect; /* if set, only its absence is kept */
};

static void keep_call(struct comparer *comparer, const struct process *process,
                      const struct range_row *range)
{
    const struct collective_row *row =
        catalog_collective(comparer->run->catalog, range->collective);
    bool receives = g_str_equal(run_text(comparer->run, row->kind), "Recv");
    struct series *series =
        tally_at(comparer->series, 0, TALLY_KEY(row->group, process->index, row->peer, receives));

    if (!series->calls) {
        series->capacity = row->peer ? KEPT_PAIRS : KEPT_COLLECTIVES;
        series->calls = g_new0(struct kept_call, series->capacity);
    }

    struct kept_call *kept = &series->calls[range->collective_number % series->capacity];
    if (kept->number < range->collective_number)
        *kept = (struct kept_call){range->collective_number, range->collective};
    series->last = MAX(series->last, range->collective_number);
}

static void keep_calls(const struct batch *batch, void *data)
{
    struct comparer *comparer = data;

    g_mutex_lock(&comparer->lock);
    for (const struct range_row *range = batch->range; range < batch->range + batch->count; range++)
        if (range->collective_number > 0 && range->collective_number <= UINT32_MAX)
            keep_call(comparer, batch->process, range);
    g_mutex_unlock(&comparer->lock);
}

static int64_t last_of(const struct party *party)
{
    return party->series ? party->series->last : 0;
}

/* NULL if it has not been made, or is not kept. */
static const struct collective_row *call_of(const struct comparer *comparer,
                                            const struct party *party, int64_t number)
{
    const struct series *series = party->series;
    const struct kept_call *kept = series ? &series->calls[number % series->capacity] : NULL;

    return kept && kept->number == number
               ? catalog_collective(comparer->run->catalog, kept->collective)
               : NULL;
}

static void side_free(void *data)
{
    struct dispute_side *side = data;

    g_ptr_array_unref(side->processes);
    g_free(side);
}

static void join_side(GPtrArray *sides, const char *kind, int64_t bytes,
                      const struct process *process)
{
    struct dispute_side *side = NULL;

    for (guint i = 0; i < sides->len && !side; i++) {
        struct dispute_side *known = sides->pdata[i];
        side = known->kind == kind && known->bytes == bytes ? known : NULL;
    }
    if (!side) {
        side = g_memdup2(&(struct dispute_side){kind, bytes, g_ptr_array_new()}, sizeof *side);
        g_ptr_array_add(sides, side);
    }
    g_ptr_array_add(side->processes, (void *)process);
}

static int smallest_first(const void *left, const void *right)
{
    const struct dispute_side *a = *(void *const *)left, *b = *(void *const *)right;

    return compare_int64(a->processes->len, b->processes->len);
}

static void open_dispute(const struct comparer *comparer, struct dispute *dispute,
                         struct dispute about, const GArray *parties, bool with_absent)
{
    *dispute = about;
    dispute->sides = g_ptr_array_new_with_free_func(side_free);
    for (guint i = 0; i < parties->len; i++) {
        const struct party *party = &g_array_index(parties, struct party, i);
        const struct collective_row *call = call_of(comparer, party, about.number);

        if (call)
            join_side(dispute->sides, run_text(comparer->run, call->kind), call->bytes,
                      party->process);
        else if (with_absent && last_of(party) < about.number)
            join_side(dispute->sides, NULL, 0, party->process);
    }
    g_ptr_array_sort(dispute->sides, smallest_first);
}

static bool calls_differ(const struct comparer *comparer, const GArray *parties, int64_t number)
{
    const struct collective_row *first = NULL;

    for (guint i = 0; i < parties->len; i++) {
        const struct collective_row *call =
            call_of(comparer, &g_array_index(parties, struct party, i), number);

        first = first ?: call;
        if (call && (call->bytes != first->bytes || (!call->peer && call->kind != first->kind)))
            return true;
    }
    return false;
}

static void note_progress(struct comparer *comparer, struct dispute about, const GArray *parties)
{
    for (guint i = 0; i < parties->len; i++) {
        const struct party *party = &g_array_index(parties, struct party, i);
        bool is_behind = last_of(party) < about.number;

        comparer->is_behind[party->process->index] |= is_behind;
        comparer->is_ahead[party->process->index] |= !is_behind;
        if (is_behind && !comparer->result->absence.sides &&
            (!comparer->suspect || comparer->suspect == party->process))
            open_dispute(comparer, &comparer->result->absence, about, parties, true);
    }
}

static void compare_parties(struct comparer *comparer, struct dispute about, const GArray *parties)
{
    struct dispute *mismatch = &comparer->result->mismatch;
    int64_t least = INT64_MAX, most = 0, kept = about.is_pair ? KEPT_PAIRS : KEPT_COLLECTIVES;
    bool knows_all = comparer->result->knows_progress;

    for (guint i = 0; i < parties->len; i++) {
        const struct party *party = &g_array_index(parties, struct party, i);
        least = MIN(least, last_of(party));
        most = MAX(most, last_of(party));
        knows_all &= party->series || !party->process->windows->len;
    }
    for (about.number = MAX(least - kept, 0) + 1;
         about.number <= MIN(most, least + kept) && !mismatch->sides; about.number++)
        if (calls_differ(comparer, parties, about.number))
            open_dispute(comparer, mismatch, about, parties, false);
    about.number = least + 1;
    if (knows_all && least < most)
        note_progress(comparer, about, parties);
}

static void add_party(const struct comparer *comparer, GArray *parties, string_id group,
                      const struct process *process, int64_t peer, bool receives)
{
    struct party party = {
        process, tally_find(comparer->series, TALLY_KEY(group, process->index, peer, receives))};

    g_array_append_val(parties, party);
}

static void compare_pair(struct comparer *comparer, const struct communicator *communicator,
                         guint sender, guint receiver)
{
    g_autoptr(GArray) parties = g_array_new(FALSE, FALSE, sizeof(struct party));
    void **members = communicator->members->pdata;

    add_party(comparer, parties, communicator->group, members[sender], receiver + 1, false);
    add_party(comparer, parties, communicator->group, members[receiver], sender + 1, true);
    compare_parties(comparer, (struct dispute){communicator, .is_pair = true}, parties);
}

static void compare_communicator(struct comparer *comparer, const struct communicator *communicator)
{
    g_autoptr(GArray) parties = g_array_new(FALSE, FALSE, sizeof(struct party));
    guint count = communicator->members->len;

    for (guint i = 0; i < count; i++)
        add_party(comparer, parties, communicator->group, communicator->members->pdata[i], 0,
                  false);
    compare_parties(comparer, (struct dispute){.communicator = communicator}, parties);
    for (guint sender = 0; sender < count && communicator_is_whole(communicator); sender++)
        for (guint receiver = 0; receiver < count; receiver++)
            if (sender != receiver)
                compare_pair(comparer, communicator, sender, receiver);
}

static void compare_all(struct comparer *comparer)
{
    const GPtrArray *all = comparer->result->communicators->all;

    for (guint i = 0; i < all->len; i++)
        compare_communicator(comparer, all->pdata[i]);
}

/* Whether each process's last calls are sure to be in the trace. */
static bool has_last_calls(const struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++) {
        const struct process *process = run_process(run, i);
        if (!process_is_recording(process) || process->windows->len > 1 ||
            process->lost_its_start || process->dropped_count)
            return false;
    }
    return !run->filtered;
}

static void find_awaited(struct comparer *comparer)
{
    struct call_comparison *result = comparer->result;

    for (guint i = 0; i < comparer->run->processes->len; i++)
        if (comparer->is_behind[i] && !comparer->is_ahead[i])
            g_ptr_array_add(result->awaited, (void *)run_process(comparer->run, i));
    if (!result->awaited->len)
        return;
    g_clear_pointer(&result->absence.sides, g_ptr_array_unref);
    comparer->suspect = result->awaited->pdata[0];
    compare_all(comparer);
}

static void series_clear(void *value)
{
    g_free(((struct series *)value)->calls);
}

struct call_comparison *calls_compare(struct run *run)
{
    static const struct tally_type of_series = {sizeof(struct series), .clear = series_clear};
    struct call_comparison *result = g_new0(struct call_comparison, 1);
    g_autoptr(Tally) series = tally_new(&of_series, MAX_SERIES, 1);
    g_autofree bool *is_behind = g_new0(bool, run->processes->len);
    g_autofree bool *is_ahead = g_new0(bool, run->processes->len);
    struct comparer comparer = {run, result, series, .is_behind = is_behind, .is_ahead = is_ahead};

    result->communicators = communicators_find(run);
    result->awaited = g_ptr_array_new();
    if (!result->communicators->all->len)
        return result;

    g_mutex_init(&comparer.lock);
    run_scan(run, &(struct query){.events = RANGE_EVENTS}, keep_calls, &comparer);
    g_mutex_clear(&comparer.lock);

    size_t count = tally_finish(series);
    result->knows_progress = count && tally_key(series, count - 1) && has_last_calls(run);
    compare_all(&comparer);
    find_awaited(&comparer);
    return result;
}

void call_comparison_free(struct call_comparison *comparison)
{
    g_clear_pointer(&comparison->mismatch.sides, g_ptr_array_unref);
    g_clear_pointer(&comparison->absence.sides, g_ptr_array_unref);
    g_ptr_array_unref(comparison->awaited);
    communicators_free(comparison->communicators);
    g_free(comparison);
}

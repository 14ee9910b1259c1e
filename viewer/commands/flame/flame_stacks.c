#include "commands/flame/flame_stacks.h"

#include "base/stats.h"
#include "base/tally.h"
#include "commands/flame/started_ranges.h"
#include "run/range_replay.h"

/* For --keep-counters: the whole names of the ranges around a launch, innermost first. */
struct numbering {
    const struct numbering *outer;
    const char *folded, *whole;
};

/* What makes a stack distinct. A catalog's ids fit in 32 bits, so this fits in a tally's key. */
struct stack_key {
    uint32_t site, capture_site;
    uint32_t call;
    uint32_t work_kind, started; /* the latter has STARTED_NAMES bits, and the former the rest */
    const char *work;            /* may be NULL */
    const struct numbering *numbering;
};

static inline struct tally_key pack_key(struct stack_key key)
{
    uint64_t kinds = key.work_kind << STARTED_NAMES | key.started;

    return *TALLY_KEY((uint64_t)key.capture_site << 32 | key.site, kinds << 32 | key.call, key.work,
                      key.numbering);
}

static struct stack_key unpack_key(const struct tally_key *key)
{
    uint64_t sites = key->part[0].number, call = key->part[1].number, kinds = call >> 32;

    return (struct stack_key){(uint32_t)sites,
                              sites >> 32,
                              (uint32_t)call,
                              kinds >> STARTED_NAMES,
                              kinds % (1U << STARTED_NAMES),
                              key->part[2].text,
                              (const struct numbering *)key->part[3].text};
}

struct stack_sums {
    int64_t count, time;
};

struct weighed {
    struct stack_key key;
    bool is_other;
    int64_t weight, count;
};

struct weighing {
    struct run *run;
    struct tally *tally;
    GHashTable *numberings;
    struct started_ranges *started;
};

static inline void add_row(struct weighing *weighing, unsigned worker,
                           const struct process *process, enum table table, const void *row,
                           const struct numbering *numbering)
{
    struct names *names = weighing->run->names;
    const struct gpu_row *work = row;
    const struct call_row *call = row;
    const struct poll_row *poll = row;
    struct stack_key key = {0};
    int64_t count = 1, time = work->duration;

    if (table == TABLE_GPU) {
        key.site = work->site;
        key.capture_site = work->capture_site;
        key.call = work->launch_call;
        key.work_kind = work->kind == GPU_KERNEL ? SHOWN_KERNEL : SHOWN_COPY;
        key.work = names_gpu_work(names, work);
    } else if (table == TABLE_CALL) {
        key.site = call->site;
        key.call = call->name;
        key.work_kind = SHOWN_KERNEL;
        key.work = call->kernel ? names_demangled(names, call->kernel) : NULL;
    } else {
        key.call = poll->name;
        count = poll_call_count(poll);
        time = 0;
    }
    key.numbering = numbering;
    if (weighing->started)
        key.started = started_ranges_around(weighing->started, process, table, row);

    struct tally_key packed = pack_key(key);
    struct stack_sums *sums = tally_at(weighing->tally, worker, &packed);
    sums->count += count;
    add_saturating(&sums->time, time);
}

/* Each table gets a loop of its own. */
__attribute__((flatten)) static void add_batch(const struct batch *shared, void *data)
{
    struct weighing weighing = *(struct weighing *)data; /* copies stay in registers */
    const struct batch batch = *shared;

    for (size_t i = 0; batch.table == TABLE_GPU && i < batch.count; i++)
        add_row(&weighing, batch.worker, batch.process, TABLE_GPU, &batch.gpu[i], NULL);
    for (size_t i = 0; batch.table == TABLE_CALL && i < batch.count; i++)
        add_row(&weighing, batch.worker, batch.process, TABLE_CALL, &batch.call[i], NULL);
    for (size_t i = 0; batch.table == TABLE_POLL && i < batch.count; i++)
        add_row(&weighing, batch.worker, batch.process, TABLE_POLL, &batch.poll[i], NULL);
}

static void add_without_counters(struct weighing *weighing, unsigned events)
{
    struct query query = {
        events,
        .call_columns = COLUMN_BIT(call, site) | COLUMN_BIT(call, name) | COLUMN_BIT(call, kernel),
        .gpu_columns = COLUMN_BIT(gpu, site) | COLUMN_BIT(gpu, capture_site) |
                       COLUMN_BIT(gpu, name) | COLUMN_BIT(gpu, shape),
    };

    run_scan(weighing->run, &query, add_batch, weighing);
}

static guint hash_numbering(const void *key)
{
    const struct numbering *numbering = key;
    return g_direct_hash(numbering->outer) * 31 + g_direct_hash(numbering->whole);
}

static gboolean numberings_equal(const void *left, const void *right)
{
    const struct numbering *a = left, *b = right;
    return a->outer == b->outer && a->folded == b->folded && a->whole == b->whole;
}

static const struct numbering *number_ranges(struct weighing *weighing, const GPtrArray *around)
{
    struct run *run = weighing->run;
    const struct numbering *numbering = NULL;

    for (guint i = 0; i < around->len; i++) {
        const struct range_row *range = &((const struct range_instance *)around->pdata[i])->row;
        struct numbering inner = {numbering, run_text(run, range->name),
                                  names_range(run->names, range)};

        if (g_str_equal(inner.folded, inner.whole))
            continue;
        numbering = g_hash_table_lookup(weighing->numberings, &inner);
        if (numbering)
            continue;
        /* By now the tally is full too, so the event goes to its "(other)" row. */
        if (g_hash_table_size(weighing->numberings) >= 4 * TALLY_CAP)
            return NULL;
        numbering = g_memdup2(&inner, sizeof inner);
        g_hash_table_add(weighing->numberings, (void *)numbering);
    }
    return numbering;
}

static void add_with_counters(struct weighing *weighing, unsigned events)
{
    struct query query = {.events = events, .context = RANGE_EVENTS, .gpu_by_launch = true};
    g_autoptr(Cursor) cursor = cursor_open(weighing->run, &query);
    struct range_replay *replay = range_replay_new(weighing->run, 0, NULL, NULL);

    for (const struct item *item; (item = cursor_next(cursor));) {
        if (item->table != TABLE_RANGE)
            add_row(weighing, 0, item->process, item->table, item->row,
                    number_ranges(weighing, range_replay_around(replay, item)));
        else if (range_is_annotation(item->range) || item->range->style == RANGE_OPERATOR)
            range_replay_add(replay, item);
    }
    range_replay_free(replay);
}

/* Only the ranges that were open at the launch have known counters, not a forward operator's. */
static void restore_counters(GArray *frames, const struct numbering *numbering)
{
    for (; numbering; numbering = numbering->outer) {
        for (guint i = frames->len; i-- > 0;) {
            struct shown_frame *frame = &g_array_index(frames, struct shown_frame, i);
            bool was_open = frame->origin == ORIGIN_OWN || frame->origin == ORIGIN_WAITER;

            if (was_open && frame->name == numbering->folded) {
                frame->name = numbering->whole;
                break;
            }
        }
    }
}

static void append_frame(GArray *frames, enum shown_kind kind, const char *name)
{
    g_array_append_vals(frames, &(struct shown_frame){kind, .name = name}, 1);
}

static bool has_range(const GArray *frames, const char *name)
{
    for (guint i = 0; i < frames->len; i++)
        if (shown_frame_at(frames, i)->kind == SHOWN_RANGE &&
            shown_frame_at(frames, i)->name == name)
            return true;
    return false;
}

static void spell_out(const struct weighing *weighing, struct attribution *attribution,
                      const struct stack_key *key, GArray *frames)
{
    struct launch_place place = {key->site, key->capture_site, key->work};
    const GArray *leading = attribution_frames(attribution, &place);

    for (unsigned bit = 0; key->started >> bit; bit++)
        if (key->started >> bit & 1 &&
            !has_range(leading, started_ranges_name(weighing->started, bit)))
            append_frame(frames, SHOWN_RANGE, started_ranges_name(weighing->started, bit));
    g_array_append_vals(frames, leading->data, leading->len);
    restore_counters(frames, key->numbering);
    if (key->call)
        append_frame(frames, SHOWN_CALL, run_text(weighing->run, key->call));
    else
        append_frame(frames, SHOWN_NOTE, "[unknown launch]");
    if (key->work)
        append_frame(frames, key->work_kind, key->work);
}

static int heaviest_first(const void *left, const void *right)
{
    const struct weighed *a = left, *b = right;

    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    if (a->is_other || b->is_other)
        return a->is_other - b->is_other;
    if (a->key.site != b->key.site)
        return a->key.site < b->key.site ? -1 : 1;
    return g_strcmp0(a->key.work, b->key.work);
}

static GArray *sorted_stacks(struct tally *tally, enum flame_weight weight)
{
    size_t count = tally_finish(tally);
    GArray *stacks = g_array_sized_new(FALSE, FALSE, sizeof(struct weighed), count);

    for (size_t i = 0; i < count; i++) {
        const struct stack_sums *sums = tally_value(tally, i);
        const struct tally_key *key = tally_key(tally, i);
        struct weighed stack = {unpack_key(key ?: TALLY_KEY(0)), !key,
                                flame_weight_is_time(weight) ? sums->time : sums->count,
                                sums->count};
        g_array_append_val(stacks, stack);
    }
    g_array_sort(stacks, heaviest_first);
    return stacks;
}

void flame_stacks(struct run *run, struct attribution *attribution, enum flame_weight weight,
                  void (*visit)(const struct flame_stack *stack, void *data), void *data)
{
    static const struct tally_type sums = {.size = sizeof(struct stack_sums)};
    static const unsigned events[] = {
        [FLAME_GPU_TIME] = GPU_EVENTS,
        [FLAME_CPU_TIME] = CALL_EVENTS,
        [FLAME_GPU_COUNT] = GPU_EVENTS,
        [FLAME_CALL_COUNT] = CALL_EVENTS | POLL_EVENTS,
    };
    g_autoptr(Tally) tally = tally_new(&sums, TALLY_CAP, run->workers);
    g_autoptr(GHashTable) numberings =
        g_hash_table_new_full(hash_numbering, numberings_equal, g_free, NULL);
    struct weighing weighing = {run, tally, numberings, started_ranges_new(run)};

    if (run->keep_counters)
        add_with_counters(&weighing, events[weight]);
    else
        add_without_counters(&weighing, events[weight]);

    g_autoptr(GArray) stacks = sorted_stacks(tally, weight);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct shown_frame));
    for (guint i = 0; i < stacks->len; i++) {
        const struct weighed *stack = &g_array_index(stacks, struct weighed, i);

        g_array_set_size(frames, 0);
        if (!stack->is_other) {
            spell_out(&weighing, attribution, &stack->key, frames);
        } else {
            run_warn(run,
                     "there are over %d distinct stacks; the rest are summed as " CATALOG_OTHER,
                     TALLY_CAP);
            append_frame(frames, SHOWN_NOTE, CATALOG_OTHER);
        }
        visit(&(struct flame_stack){(const struct shown_frame *)frames->data, frames->len,
                                    stack->weight, stack->count},
              data);
    }
    started_ranges_free(weighing.started);
}

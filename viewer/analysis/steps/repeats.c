#include "analysis/steps/repeats.h"

#include <string.h>

#include "analysis/sweep/call_class.h"
#include "base/order.h"
#include "base/stats.h"

enum call_kind {
    CALL_IGNORED, /* allocations and the like come and go as caches please */
    CALL_WAITS,
    CALL_COPIES,
    CALL_LAUNCHES,
    CALL_REPLAYS,
};

static enum call_kind call_kind_of(const char *name)
{
    switch (g_str_has_prefix(name, "cu") || g_str_has_prefix(name, "hip") ? call_class_of_name(name)
                                                                          : CALL_CLASS_FREE) {
    case CALL_CLASS_SYNCHRONISE:
        return CALL_WAITS;
    case CALL_CLASS_BLOCKING_COPY:
    case CALL_CLASS_ASYNC_COPY:
        return CALL_COPIES;
    case CALL_CLASS_GRAPH_LAUNCH:
        return CALL_REPLAYS;
    case CALL_CLASS_OTHER:
        return strstr(name, "Launch") && !strstr(name, "HostFunc") ? CALL_LAUNCHES : CALL_IGNORED;
    default:
        return CALL_IGNORED;
    }
}

uint8_t *repeats_classify_calls(const struct run *run)
{
    size_t count = catalog_size(run->catalog, TABLE_STRING);
    uint8_t *kinds = g_new(uint8_t, count);

    for (size_t id = 0; id < count; id++)
        kinds[id] = call_kind_of(run_text(run, id));
    return kinds;
}

/* The call that launched a piece of work, as far as the work's row tells. */
static inline struct call_row launch_of(const struct repeats *repeats, const struct gpu_row *work)
{
    bool names_kernel = repeats->call_kinds[work->launch_call] == CALL_LAUNCHES;

    return (struct call_row){work->launch_start,  work->launch_duration,
                             work->launch_thread, work->launch_call,
                             work->site,          .kernel = names_kernel ? work->name : 0,
                             .bytes = work->bytes};
}

/* An imported call names neither its kernel nor its size, so its GPU row stands for it. */
static inline bool is_occurrence(const struct repeats *repeats, enum table table,
                                 const struct call_row *call)
{
    enum call_kind kind = repeats->call_kinds[call->name];
    bool has_row = repeats->from_gpu_rows && (kind == CALL_COPIES || kind == CALL_LAUNCHES);

    return kind != CALL_IGNORED && has_row == (table == TABLE_GPU) && !call->result &&
           !(call->flags & CALL_CAPTURED);
}

static inline struct tally_key key_of(const struct repeats *repeats, const struct call_row *call)
{
    int32_t update = repeats->roles->by_site[call->site].update;

    return update ? *TALLY_KEY(update) : *TALLY_KEY(call->site, call->name, call->kernel);
}

static int64_t thread_of(const struct repeats *repeats, const struct call_row *call)
{
    return catalog_site(repeats->run->catalog, call->site)->waiter_thread ?: call->thread;
}

static inline void merge_repeats(void *into, const void *from)
{
    struct repeat *sum = into;
    const struct repeat *part = from;

    add_saturating(&sum->gpu_ns, part->gpu_ns);
    sum->calls += part->calls;
    sum->computes |= part->computes;
    if (!part->count)
        return;
    if (!sum->count)
        sum->first = sum->second = INT64_MAX;
    if (part->first < sum->first) {
        sum->thread = part->thread;
        sum->site = part->site;
    }
    sum->second = MIN(MIN(sum->second, part->second), MAX(sum->first, part->first));
    sum->first = MIN(sum->first, part->first);
    sum->last = MAX(sum->last, part->last);
    sum->count += part->count;
}

/* Where calls are the occurrences, GPU rows add only their time. */
static void add_gpu_times(const struct repeats *repeats, const struct batch *batch)
{
    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++) {
        if (repeats->call_kinds[work->launch_call] == CALL_IGNORED)
            continue;

        struct call_row launch = launch_of(repeats, work);
        struct tally_key key = key_of(repeats, &launch);
        struct repeat *repeat = tally_at(repeats->tally, batch->worker, &key);
        add_saturating(&repeat->gpu_ns, work->duration);
    }
}

/* A block's rows lie by thread or stream, in order of time, so an update's calls are together. */
static void count_batch(const struct batch *batch, void *data)
{
    const struct repeats *repeats = data;
    int32_t previous_update = 0;
    bool has_previous = false;

    if (batch->table == TABLE_GPU && !repeats->from_gpu_rows) {
        add_gpu_times(repeats, batch);
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        struct call_row launch;
        const struct call_row *call = &batch->call[i];
        struct repeat part = {0};

        if (batch->table == TABLE_GPU) {
            launch = launch_of(repeats, &batch->gpu[i]);
            call = &launch;
            part.gpu_ns = batch->gpu[i].duration;
        }
        if (repeats->call_kinds[call->name] == CALL_IGNORED)
            continue;
        if (is_occurrence(repeats, batch->table, call)) {
            int32_t update = repeats->roles->by_site[call->site].update;

            part.count = !update || (has_previous && update != previous_update);
            part.first = part.last = call->start;
            part.second = INT64_MAX;
            part.thread = thread_of(repeats, call);
            part.calls = 1;
            part.site = call->site;
            part.computes = repeats->call_kinds[call->name] >= CALL_LAUNCHES;
            previous_update = update;
            has_previous = !repeats->from_gpu_rows || batch->table == TABLE_GPU;
        }

        struct tally_key key = key_of(repeats, call);
        merge_repeats(tally_at(repeats->tally, batch->worker, &key), &part);
    }
}

static int by_first_time(const void *left, const void *right)
{
    const struct repeat *a = *(struct repeat *const *)left, *b = *(struct repeat *const *)right;

    return compare_int64(a->first, b->first) ?: compare_int64(a->site, b->site);
}

struct repeats repeats_count(struct run *run, const struct process *process,
                             const struct roles *roles, const uint8_t *call_kinds)
{
    static const struct tally_type type = {sizeof(struct repeat), .merge = merge_repeats};
    struct repeats repeats = {run,
                              process,
                              roles,
                              g_ptr_array_new(),
                              tally_new(&type, TALLY_CAP, run->workers),
                              call_kinds,
                              process->row.source != SOURCE_RECORDED && run->has_gpu_rows};

    run_scan(run, &(struct query){.context = CALL_EVENTS | GPU_EVENTS, .process = process},
             count_batch, &repeats);
    for (size_t row = tally_finish(repeats.tally); row-- > 0;) {
        struct repeat *repeat = tally_value(repeats.tally, row);
        if (repeat->count && tally_key(repeats.tally, row))
            g_ptr_array_add(repeats.all, repeat);
    }
    g_ptr_array_sort(repeats.all, by_first_time);
    for (guint i = 0; i < repeats.all->len; i++)
        ((struct repeat *)repeats.all->pdata[i])->index = i;
    return repeats;
}

void repeats_clear(struct repeats *repeats)
{
    g_ptr_array_unref(repeats->all);
    tally_free(repeats->tally);
}

void repeats_replay(const struct repeats *repeats,
                    bool (*visit)(const struct occurrence *occurrence, void *data), void *data)
{
    struct query query = {.context = CALL_EVENTS | (repeats->from_gpu_rows ? GPU_EVENTS : 0),
                          .process = repeats->process,
                          .gpu_by_launch = true};
    g_autoptr(Cursor) cursor = cursor_open(repeats->run, &query);
    const struct repeat *update = NULL; /* that `update_thread` is in */
    int64_t update_thread = 0;

    for (const struct item *item; (item = cursor_next(cursor));) {
        struct call_row launch;
        const struct call_row *call = item->call;

        if (item->table == TABLE_GPU) {
            launch = launch_of(repeats, item->gpu);
            call = &launch;
        }
        if (!is_occurrence(repeats, item->table, call))
            continue;

        struct tally_key key = key_of(repeats, call);
        const struct repeat *repeat = tally_find(repeats->tally, &key);
        if (!repeat || !repeat->count)
            continue;

        struct occurrence occurrence = {repeat,
                                        call->start,
                                        call->start + call->duration,
                                        thread_of(repeats, call),
                                        call->bytes,
                                        repeats->call_kinds[call->name] == CALL_WAITS,
                                        repeat == update};
        if (repeat_role(repeats, repeat)->update) {
            update = repeat;
            update_thread = occurrence.thread;
        } else if (occurrence.thread == update_thread) {
            update = NULL;
        }
        if (!visit(&occurrence, data))
            return;
    }
}

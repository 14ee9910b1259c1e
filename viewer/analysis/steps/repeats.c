#include "analysis/steps/repeats.h"

#include <string.h>

#include "analysis/sweep/call_class.h"
#include "base/order.h"
#include "base/stats.h"
#include "tracefile/gcd.h"

enum {
    FEWEST_MODEL_CALLS = 3,
    MOST_FOLDED_LAYERS = 16,
};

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

static inline int64_t thread_of(const struct repeats *repeats, const struct call_row *call)
{
    return catalog_site(repeats->run->catalog, call->site)->waiter_thread ?: call->thread;
}

static void add_occurrences(struct repeat *sum, const struct repeat *part)
{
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

static void merge_repeats(void *into, const void *from)
{
    struct repeat *sum = into;
    const struct repeat *part = from;

    add_saturating(&sum->gpu_ns, part->gpu_ns);
    sum->calls += part->calls;
    sum->computes |= part->computes;
    if (part->count)
        add_occurrences(sum, part);
}

static inline struct repeat *repeat_of(const struct repeats *repeats, unsigned worker,
                                       const struct call_row *call)
{
    struct tally_key key = key_of(repeats, call);

    return tally_at(repeats->tally, worker, &key);
}

/* A block's rows lie by thread or stream, in order of time, so an update's calls are together. */
struct update_follower {
    int32_t update; /* of the occurrence before */
    bool has_begun;
};

static inline void count_occurrence(const struct repeats *repeats, struct repeat *repeat,
                                    const struct call_row *call, struct update_follower *follower)
{
    int32_t update = repeats->roles->by_site[call->site].update;
    bool is_new = !update || (follower->has_begun && update != follower->update);

    follower->update = update;
    repeat->calls++;
    repeat->computes |= repeats->call_kinds[call->name] >= CALL_LAUNCHES;
    if (is_new && G_LIKELY(repeat->count && call->start >= repeat->second)) {
        repeat->last = MAX(repeat->last, call->start);
        repeat->count++;
    } else if (is_new) {
        add_occurrences(repeat, &(struct repeat){1, call->start, INT64_MAX, call->start,
                                                 thread_of(repeats, call), .site = call->site});
    }
}

static void count_calls(const struct repeats *repeats, const struct batch *batch,
                        struct update_follower *follower)
{
    for (const struct call_row *call = batch->call, *end = call + batch->count; call < end;
         call++) {
        if (!is_occurrence(repeats, TABLE_CALL, call))
            continue;
        count_occurrence(repeats, repeat_of(repeats, batch->worker, call), call, follower);
        follower->has_begun = !repeats->from_gpu_rows;
    }
}

static void count_work(const struct repeats *repeats, const struct batch *batch,
                       struct update_follower *follower)
{
    for (const struct gpu_row *work = batch->gpu, *end = work + batch->count; work < end; work++) {
        if (repeats->call_kinds[work->launch_call] == CALL_IGNORED)
            continue;

        struct call_row launch = launch_of(repeats, work);
        struct repeat *repeat = repeat_of(repeats, batch->worker, &launch);

        add_saturating(&repeat->gpu_ns, work->duration);
        if (!repeats->from_gpu_rows || !is_occurrence(repeats, TABLE_GPU, &launch))
            continue;
        count_occurrence(repeats, repeat, &launch, follower);
        follower->has_begun = true;
    }
}

struct census {
    const struct repeats *repeats;
    struct update_follower followers[MAX_WORKERS];
};

__attribute__((flatten)) static void count_batch(const struct batch *shared, void *data)
{
    struct census *census = data;
    const struct repeats repeats = *census->repeats; /* copies stay in registers */
    const struct batch batch = *shared;
    struct update_follower follower =
        batch.continues ? census->followers[batch.worker] : (struct update_follower){0};

    if (batch.table == TABLE_CALL)
        count_calls(&repeats, &batch, &follower);
    else
        count_work(&repeats, &batch, &follower);
    census->followers[batch.worker] = follower;
}

static struct query query_of(const struct repeats *repeats, unsigned events)
{
    return (struct query){
        .context = events,
        .process = repeats->process,
        .gpu_by_launch = true,
        .call_columns = COLUMN_BIT(call, thread) | COLUMN_BIT(call, name) | COLUMN_BIT(call, site) |
                        COLUMN_BIT(call, result) | COLUMN_BIT(call, kernel) |
                        COLUMN_BIT(call, bytes),
        .gpu_columns =
            COLUMN_BIT(gpu, name) | COLUMN_BIT(gpu, site) |
            (repeats->from_gpu_rows ? COLUMN_BIT(gpu, launch_thread) | COLUMN_BIT(gpu, bytes) : 0),
    };
}

static int by_first_time(const void *left, const void *right)
{
    const struct repeat *a = *(struct repeat *const *)left, *b = *(struct repeat *const *)right;

    return compare_int64(a->first, b->first) ?: compare_int64(a->site, b->site);
}

/* The layers of a small nn.Sequential share their stacks, so nothing in it need happen just once a
 * call. But 300 products and 200 activations can only be 100 calls. Lines are counted, and not
 * repeats, since the kernel may change with the input's shape. */
static void fold_layers(struct repeats *repeats)
{
    static const struct tally_type counts = {.size = sizeof(int64_t)};
    g_autoptr(Tally) by_line = tally_new(&counts, SIZE_MAX, 1);
    g_autoptr(Tally) by_model = tally_new(&counts, SIZE_MAX, 1);

    for (guint i = 0; i < repeats->all->len; i++) {
        const struct repeat *repeat = repeat_at(repeats, i);
        const struct role *role = repeat_role(repeats, repeat);

        if (role->model && repeat->computes && repeat->count > 1 && !role->in_backward)
            *(int64_t *)tally_at(by_line, 0, TALLY_KEY(role->model, role->line)) += repeat->count;
    }
    for (size_t row = tally_finish(by_line); row-- > 0;) {
        int64_t *calls = tally_at(by_model, 0, TALLY_KEY(tally_key(by_line, row)->part[0].number));
        *calls = (int64_t)gcd(*calls, *(int64_t *)tally_value(by_line, row));
    }
    for (guint i = 0; i < repeats->all->len; i++) {
        struct repeat *repeat = repeats->all->pdata[i];
        int64_t calls =
            *(int64_t *)tally_at(by_model, 0, TALLY_KEY(repeat_role(repeats, repeat)->model));

        if (calls >= FEWEST_MODEL_CALLS && repeat->count % calls == 0 &&
            repeat->count <= MOST_FOLDED_LAYERS * calls) {
            repeat->layers = repeat->count / calls;
            repeat->count = calls;
        }
    }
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
    struct query query = query_of(&repeats, CALL_EVENTS | GPU_EVENTS);

    run_scan(run, &query, count_batch, &(struct census){.repeats = &repeats});
    for (size_t row = tally_finish(repeats.tally); row-- > 0;) {
        struct repeat *repeat = tally_value(repeats.tally, row);
        if (repeat->count && tally_key(repeats.tally, row))
            g_ptr_array_add(repeats.all, repeat);
    }
    g_ptr_array_sort(repeats.all, by_first_time);
    for (guint i = 0; i < repeats.all->len; i++)
        ((struct repeat *)repeats.all->pdata[i])->index = i;
    fold_layers(&repeats);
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
    struct query query = query_of(repeats, CALL_EVENTS | (repeats->from_gpu_rows ? GPU_EVENTS : 0));
    g_autoptr(Cursor) cursor = cursor_open(repeats->run, &query);
    const struct repeat *update = NULL; /* that `update_thread` is in */
    int64_t update_thread = 0;
    g_autofree uint8_t *layer = g_new0(uint8_t, repeats->all->len); /* the next, by repeat */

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
                                        repeat == update || layer[repeat->index]};
        if (repeat->layers)
            layer[repeat->index] = (layer[repeat->index] + 1) % repeat->layers;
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

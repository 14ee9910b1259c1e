#include "replay.h"

#include <string.h>

#include "nest.h"
#include "tracefile/join.h"

enum {
    /* A forward operator is remembered until this many later ones have run. */
    FORWARD_CAPACITY = 1 << 20,
    /* A shorter range explains no wait of the GPU's, and so needs no stack. */
    SHORTEST_PLACED_NS = 100000,
};

struct replay_thread {
    int64_t id;
    struct nest ranges, python;
    struct replay_thread *waiter; /* of an autograd thread: the one that ran the forward pass */
};

struct replayed_forward {
    int64_t key; /* a sequence number or a flow's id */
    site_id site;
    struct replay_thread *thread; /* NULL in an unused entry */
};

/* What the innermost operator around a launch was doing. */
struct launch_purpose {
    uint32_t collective;
    struct product_call product;
};

struct replay {
    struct catalog *catalog;
    int64_t start; /* of the process */
    GHashTable *threads;
    struct replay_thread *main_thread, *latest_forward_thread;
    struct replayed_forward *by_sequence, *by_flow;
    struct join *join;
    uint64_t launch_count, open_captures;
    struct products *products;
    struct launch_purpose
        *purposes; /* beside the join's launches: by correlation, modulo capacity */
};

static void thread_free(void *data)
{
    struct replay_thread *thread = data;

    nest_clear(&thread->ranges);
    nest_clear(&thread->python);
    g_free(thread);
}

static struct replay_thread *find_thread(struct replay *replay, int64_t id)
{
    struct replay_thread *thread = g_hash_table_lookup(replay->threads, GINT_TO_POINTER(id));

    if (!thread) {
        thread = g_new(struct replay_thread, 1);
        *thread = (struct replay_thread){
            .id = id,
            .ranges = {.catalog = replay->catalog, .table = TABLE_SCOPE},
            .python = {.catalog = replay->catalog, .table = TABLE_STACK},
        };
        g_hash_table_insert(replay->threads, GINT_TO_POINTER(id), thread);
    }
    return thread;
}

struct replay *replay_new(struct catalog *catalog, const struct process_row *process)
{
    struct replay *replay = g_new0(struct replay, 1);

    replay->catalog = catalog;
    replay->start = process->start;
    replay->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    replay->main_thread = replay->latest_forward_thread = find_thread(replay, process->pid);
    replay->by_sequence = g_new0(struct replayed_forward, FORWARD_CAPACITY);
    replay->by_flow = g_new0(struct replayed_forward, FORWARD_CAPACITY);
    replay->join = join_new();
    replay->products = products_new(catalog);
    replay->purposes = g_new0(struct launch_purpose, JOIN_CAPACITY);
    return replay;
}

void replay_free(struct replay *replay)
{
    g_hash_table_unref(replay->threads);
    g_free(replay->by_sequence);
    g_free(replay->by_flow);
    join_free(replay->join);
    products_free(replay->products);
    g_free(replay->purposes);
    g_free(replay);
}

static struct replay_thread *advance(struct replay_thread *thread, const struct event *event)
{
    nest_advance(&thread->ranges, event);
    nest_advance(&thread->python, event);
    return thread;
}

/* Where the thread is, with nothing inferred. */
static struct site_row plain_site(const struct replay_thread *thread)
{
    const struct level *range = nest_top(&thread->ranges);

    return (struct site_row){.scope = range->id,
                             .stack = range->stack ? range->stack : nest_top(&thread->python)->id};
}

static site_id intern_plain_site(struct replay *replay, const struct replay_thread *thread)
{
    struct site_row site = plain_site(thread);
    return catalog_intern(replay->catalog, TABLE_SITE, &site);
}

static site_id site_of(struct replay *replay, const struct replay_thread *thread,
                       const struct import_item *item)
{
    struct site_row site = plain_site(thread);

    if (item->stack)
        site.stack = item->stack;
    site.forward = nest_top(&thread->ranges)->forward;
    if (thread->waiter) {
        site.waiter = intern_plain_site(replay, advance(thread->waiter, &item->event));
        site.waiter_thread = site.waiter ? thread->waiter->id : 0;
    }
    return catalog_intern(replay->catalog, TABLE_SITE, &site);
}

static void remember_forward(struct replay *replay, struct replayed_forward *table, int64_t key,
                             struct replay_thread *thread)
{
    table[(uint64_t)key % FORWARD_CAPACITY] =
        (struct replayed_forward){key, intern_plain_site(replay, thread), thread};
}

/* Returns the forward operator's site, or 0, and learns whom `thread` works for. */
static site_id recall_forward(struct replay *replay, const struct replayed_forward *table,
                              int64_t key, struct replay_thread *thread)
{
    const struct replayed_forward *forward = &table[(uint64_t)key % FORWARD_CAPACITY];
    bool known = forward->thread && forward->key == key;
    struct replay_thread *waiter = known            ? forward->thread
                                   : thread->waiter ? thread->waiter
                                                    : replay->latest_forward_thread;

    /* Checkpointing runs forward operators again on autograd's threads: those wait for no one. */
    if (waiter != thread && !waiter->waiter && thread != replay->main_thread)
        thread->waiter = waiter;
    return known ? forward->site : 0;
}

static void open_scope(struct replay *replay, struct replay_thread *thread,
                       const struct import_item *item)
{
    const struct range_row *range = &item->range;
    struct level level = *nest_top(&thread->ranges);
    struct product_call product = products_begin_call(replay->products, range);

    level.end = range->start + range->duration;
    level.scope =
        (struct scope_row){.name = range->name, .domain = range->domain, .style = range->style};
    /* Python stays where it is during an operator, but moves on once it has opened an annotation.
     */
    if (item->stack && range->style == RANGE_OPERATOR)
        level.stack = item->stack;
    if (!level.collective) /* the outer operator knows more than the annotation in it */
        level.collective = item->collective;
    if (product.product)
        level.product = product;
    if (range->flags & RANGE_IS_BACKWARD) {
        site_id forward = recall_forward(replay, replay->by_sequence, range->sequence, thread);
        level.forward = forward ? forward : level.forward;
        level.in_backward = true;
    }
    nest_open(&thread->ranges, &level);

    /* Operators show the next number until one of them takes it, so the last to show it counts. */
    if (range->sequence && !level.in_backward && !thread->waiter) {
        remember_forward(replay, replay->by_sequence, range->sequence, thread);
        replay->latest_forward_thread = thread;
    }
}

static void replay_range(struct replay *replay, struct replay_thread *thread,
                         struct import_item *item)
{
    struct range_row *range = &item->range;

    range->outer = nest_top(&thread->ranges)->id;
    switch (range->style) {
    case RANGE_PYTHON:
        /* PyTorch misses some returns, and then ends the call with the trace. */
        if (thread->python.depth)
            range->duration = MIN(range->duration, nest_top(&thread->python)->end - range->start);
        nest_open(&thread->python, &(struct level){.end = range->start + range->duration,
                                                   .call.frame = item->frame});
        break;
    case RANGE_PUSH_POP:
    case RANGE_START_END:
    case RANGE_ANNOTATION:
    case RANGE_OPERATOR:
        if (!range->end_thread)
            open_scope(replay, thread, item);
        break;
    default:
        break;
    }
    if ((range->style == RANGE_PYTHON || range->style == RANGE_ANNOTATION) &&
        range->duration >= SHORTEST_PLACED_NS)
        range->site = catalog_intern(replay->catalog, TABLE_SITE,
                                     &(struct site_row){.stack = nest_top(&thread->python)->id});
}

static void replay_backward_flow(struct replay *replay, struct replay_thread *thread, int64_t id)
{
    site_id forward = recall_forward(replay, replay->by_flow, id, thread);

    if (forward && thread->ranges.depth)
        thread->ranges.levels[thread->ranges.depth - 1].forward = forward;
}

static struct launch_purpose *purpose_of(struct replay *replay, int64_t correlation)
{
    return &replay->purposes[(uint64_t)correlation % JOIN_CAPACITY];
}

/* Whether the call must give GPU work. One that a graph captures gives none. */
static bool follow_launches(struct replay *replay, const struct call_row *call)
{
    const char *name = catalog_text(replay->catalog, call->name);

    if (strstr(name, "EndCapture"))
        replay->open_captures -= replay->open_captures > 0;
    if (call->result)
        return false;
    replay->open_captures += strstr(name, "BeginCapture") != NULL;
    return !replay->open_captures && strstr(name, "Launch") && !strstr(name, "HostFunc");
}

static void replay_call(struct replay *replay, struct replay_thread *thread,
                        struct import_item *item)
{
    struct gpu_row earlier = {.correlation = item->call.correlation};
    bool is_launch = follow_launches(replay, &item->call);

    replay->launch_count += is_launch;
    item->call.site = site_of(replay, thread, item);
    if (!item->call.correlation)
        return;
    /* A driver call has the id of the runtime call around it: one launch, not two to wait for. */
    join_match(replay->join, &earlier);
    join_add_launch(replay->join, &item->call, is_launch);
    *purpose_of(replay, item->call.correlation) = (struct launch_purpose){
        nest_top(&thread->ranges)->collective, nest_top(&thread->ranges)->product};
}

static void replay_gpu(struct replay *replay, struct gpu_row *work)
{
    bool matched = work->correlation && join_match(replay->join, work);

    if (work->start == ITEM_NO_START)
        work->start = matched ? work->launch_start + work->launch_duration : replay->start;
    if (matched)
        products_describe(replay->products, purpose_of(replay, work->correlation)->product, work);
    if (!matched || work->collective)
        return;

    /* A collective's operator may also launch kernels that only copy or convert. Its own are
     * NCCL's, RCCL's or MSCCL's. */
    collective_id collective = purpose_of(replay, work->correlation)->collective;
    if (collective && strstr(catalog_text(replay->catalog, work->name), "ccl"))
        work->collective = collective;
}

static void replay_memory(struct replay *replay, struct replay_thread *thread,
                          struct import_item *item)
{
    struct gpu_row cause = {.correlation = item->correlation};

    if (!item->correlation) {
        item->memory.site = site_of(replay, thread, item);
    } else if (join_match(replay->join, &cause)) {
        item->memory.thread = cause.launch_thread;
        item->memory.site = cause.site;
    }
}

enum table replay_item(struct replay *replay, struct import_item *item)
{
    if (item->type == ITEM_GPU) {
        replay_gpu(replay, &item->gpu);
        return TABLE_GPU;
    }

    if (item->type == ITEM_POLL)
        return TABLE_POLL;

    struct replay_thread *thread = advance(find_thread(replay, item->call.thread), &item->event);
    switch (item->type) {
    case ITEM_RANGE:
        replay_range(replay, thread, item);
        return TABLE_RANGE;
    case ITEM_CALL:
        replay_call(replay, thread, item);
        return TABLE_CALL;
    case ITEM_MEMORY:
        replay_memory(replay, thread, item);
        return TABLE_MEMORY;
    case ITEM_FORWARD_FLOW:
        remember_forward(replay, replay->by_flow, item->flow.id, thread);
        return TABLE_NONE;
    default:
        replay_backward_flow(replay, thread, item->flow.id);
        return TABLE_NONE;
    }
}

struct launch_counts replay_launch_counts(const struct replay *replay)
{
    return (struct launch_counts){replay->launch_count, join_awaited_count(replay->join)};
}

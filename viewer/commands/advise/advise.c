#include "base/nsys_numbers.h"
#include "base/stats.h"
#include "commands/advise/advise_private.h"

enum {
    /* Python that runs this long is worth naming, even if a synchronisation is what exposed it. */
    SLOW_PYTHON_NS = 5000000,
    HARDLY_RAN_PERCENT = 75,
};

/* The numbers of the rules that want to hear of something. */
struct subscribers {
    size_t count;
    uint8_t rules[MAX_RULES];
};

/* One is for the whole run, and one for each shard of the sweep, until the former absorbs it. */
struct adviser {
    struct run *run;
    const struct advice_request *request;
    struct device_state *devices;
    struct call_times *call_times;
    const struct host_samples *samples;
    struct starvation_divider *divider;
    size_t rule_of_cause[HOST_CAUSES]; /* plus one */
    struct path_shares *path;          /* may be NULL */
    struct verdict_facts facts;
    struct rule_costs costs_by_rule[MAX_RULES];
    struct subscribers of_class[KERNEL_CLASSES], of_gaps_in_calls, of_plain_gaps;
    GMutex batch_lock; /* for what visit_batch() changes */
};

static void work_ran(const struct work *work, int64_t alone_ns, void *data)
{
    struct adviser *adviser = data;
    const struct subscribers *subscribers = &adviser->of_class[work->class];

    for (size_t i = 0; i < subscribers->count; i++) {
        size_t rule = subscribers->rules[i];
        struct rule_costs *costs = &adviser->costs_by_rule[rule];

        costs->ran = work;
        alone_ns -= advice_rules[rule]->ran(costs, work, alone_ns);
        costs->ran = NULL;
    }

    struct device_state *device = &adviser->devices[work->device];
    if (work->launch_class == CALL_CLASS_GRAPH_LAUNCH &&
        g_str_has_prefix(run_text(adviser->run, work->name), NSYS_WHOLE_GRAPH))
        add_saturating(&adviser->facts.whole_graph_ns, work_duration(work));
    if (work->kind == GPU_KERNEL) {
        device->kernels++;
        device->stall.unspent_ns = 0;
    }
    if (!kernel_computes(work->class) || !kernel_computes(device->previous.class))
        device->previous = *work;
}

static void offer_gap(struct adviser *adviser, const struct host_gap *gap, int64_t length)
{
    const struct subscribers *subscribers =
        gap->call || gap->stall ? &adviser->of_gaps_in_calls : &adviser->of_plain_gaps;

    for (size_t i = 0; i < subscribers->count && length; i++) {
        size_t rule = subscribers->rules[i];
        length -= advice_rules[rule]->idled(&adviser->costs_by_rule[rule], gap, length);
    }
}

static int64_t offer_to_cause(struct adviser *adviser, enum host_cause cause,
                              const struct host_gap *gap, int64_t length)
{
    size_t rule = adviser->rule_of_cause[cause];

    return rule && length
               ? advice_rules[rule - 1]->idled(&adviser->costs_by_rule[rule - 1], gap, length)
               : 0;
}

/* Than the call that drained the GPU. A state with no stack does not. */
static bool says_more_than_a_stall(const struct host_gap *gap)
{
    const struct starved_part *part = gap->part;

    return gap->gap_ns >= ROUTINE_WORK_NS &&
           (part->activity.stack || part->is_exact || part->activity.cause != CAUSE_IO);
}

static void offer_part(struct adviser *adviser, struct host_gap gap)
{
    const struct starved_part *part = gap.part;
    int64_t length = part->ns;

    /* Whatever a thread was in the middle of, it was not slow for that if it hardly ran. */
    int64_t runnable_ns = part->runnable_ns;
    if (percent_of(runnable_ns, length) >= HARDLY_RAN_PERCENT) {
        length -= offer_to_cause(adviser, CAUSE_CPU, &gap, runnable_ns);
        runnable_ns = 0;
    }
    if (!gap.stall || says_more_than_a_stall(&gap))
        length -= offer_to_cause(adviser, part->activity.cause, &gap, length);
    length -= offer_to_cause(adviser, CAUSE_CPU, &gap, MIN(length, runnable_ns));
    if (part->activity.stack && gap.gap_ns >= SLOW_PYTHON_NS)
        gap.stall = NULL;
    offer_gap(adviser, &gap, length);
}

/* A copy often follows a stall at once, and stalls briefly itself. The longer wait stays to blame.
 */
static void note_stall(const struct run *run, struct stall *stall, const struct starvation *whole)
{
    const struct host_span *call = whole->blocked_in;
    const struct work *copy = whole->before;
    bool own_pageable_copy = copy->launch_start == call->start && work_is_pageable_copy(run, copy);

    if (call->call_class == CALL_CLASS_ALLOCATE ||
        (call->call_class == CALL_CLASS_ASYNC_COPY && !own_pageable_copy))
        return;
    if (span_duration(call) > stall->unspent_ns) {
        stall->call = *call;
        stall->pageable_copy =
            own_pageable_copy && copy->bytes >= TINY_COPY_BYTES ? work_name(run, copy) : NULL;
    }
    add_saturating(&stall->unspent_ns, span_duration(call));
}

static void gpu_starved(const struct starved_piece *piece, void *data)
{
    struct adviser *adviser = data;
    const struct starvation *whole = piece->whole;
    struct stall *stall = &adviser->devices[whole->after->device].stall;

    if (interval_length(whole->time) > interval_length(adviser->facts.longest_starvation))
        adviser->facts.longest_starvation = whole->time;
    if (whole->blocked_in && piece->time.first == whole->time.first)
        note_stall(adviser->run, stall, whole);
    if (piece->open[HOST_PROFILER]) {
        add_saturating(&adviser->facts.overhead_ns, interval_length(piece->time));
        return;
    }

    struct host_gap gap = {
        whole->before,           whole->after,           whole->after->start - whole->before->end,
        piece->open[HOST_RANGE], piece->open[HOST_CALL], stall->unspent_ns ? stall : NULL,
        .starved = true};
    if (gap.gap_ns <= BRIEF_GAP_NS) {
        offer_gap(adviser, &gap, interval_length(piece->time));
        return;
    }

    const GArray *parts = starvation_divide(adviser->divider, piece);
    for (guint i = 0; i < parts->len; i++) {
        gap.part = &g_array_index(parts, struct starved_part, i);
        offer_part(adviser, gap);
    }
}

static void gpu_awaited_launch(const struct launch_wait *wait, void *data)
{
    struct adviser *adviser = data;
    int64_t gap_ns = wait->after->start - wait->before->end;
    int64_t length = interval_length(wait->time) - wait->profiler_ns;

    add_saturating(&adviser->facts.overhead_ns, wait->profiler_ns);
    for (size_t i = 0; length >= LONG_CALL_NS && advice_rules[i]; i++)
        if (advice_rules[i]->launching)
            length -= advice_rules[i]->launching(&adviser->costs_by_rule[i], wait->after, length);
    /* The whole gap: launches came back to back, and still too slowly. */
    if (length == gap_ns)
        offer_gap(adviser, &(struct host_gap){wait->before, wait->after, .gap_ns = gap_ns}, gap_ns);
}

static void collective_exposed(const struct exposure *exposure, void *data)
{
    struct adviser *adviser = data;

    for (size_t i = 0; advice_rules[i]; i++)
        if (advice_rules[i]->exposed &&
            advice_rules[i]->exposed(&adviser->costs_by_rule[i], exposure))
            return;
}

static void report_failure(struct adviser *adviser, const struct call_row *call)
{
    g_mutex_lock(&adviser->batch_lock);
    for (size_t i = 0; advice_rules[i]; i++)
        if (advice_rules[i]->failed)
            advice_rules[i]->failed(&adviser->costs_by_rule[i], call);
    g_mutex_unlock(&adviser->batch_lock);
}

static void visit_batch(const struct batch *batch, void *data)
{
    struct adviser *adviser = data;
    const struct advice_request *request = adviser->request;

    if (batch->table == TABLE_CALL) {
        call_times_add(adviser->call_times, batch);
        for (const struct call_row *call = batch->call, *end = call + batch->count; call < end;
             call++)
            if (call_failed(call))
                report_failure(adviser, call);
    }
    if (request->events & batch_event_set(batch))
        request->visit(batch, request->data);
}

static void subscribe(struct subscribers *subscribers, size_t rule)
{
    subscribers->rules[subscribers->count++] = rule;
}

static void subscribe_rules(struct adviser *adviser)
{
    for (size_t i = 0; advice_rules[i]; i++) {
        const struct rule *rule = advice_rules[i];

        if (rule->cause) {
            adviser->rule_of_cause[rule->cause] = i + 1;
            continue;
        }
        if (rule->idled)
            subscribe(&adviser->of_gaps_in_calls, i);
        if (rule->idled && !rule->needs_call)
            subscribe(&adviser->of_plain_gaps, i);
        for (enum kernel_class class = 0; class < KERNEL_CLASSES; class ++)
            if (rule->classes & CLASS_BIT(class))
                subscribe(&adviser->of_class[class], i);
    }
}

static void open_costs(struct adviser *adviser, size_t cap)
{
    for (size_t i = 0; advice_rules[i]; i++)
        adviser->costs_by_rule[i] = (struct rule_costs){adviser->run,
                                                        adviser->devices,
                                                        adviser->call_times,
                                                        adviser->samples,
                                                        tally_new(&tally_of_entries, cap, 1),
                                                        adviser->request->memory,
                                                        .path = adviser->path};
}

static struct adviser *shard_new(const struct adviser *whole, unsigned shard_count)
{
    struct adviser *shard = g_memdup2(whole, sizeof *whole);

    shard->divider = starvation_divider_new(whole->samples);
    open_costs(shard, TALLY_CAP / shard_count);
    return shard;
}

/* Frees the shard. */
static void absorb_shard(struct adviser *whole, struct adviser *shard)
{
    struct verdict_facts *facts = &whole->facts;

    add_saturating(&facts->overhead_ns, shard->facts.overhead_ns);
    add_saturating(&facts->whole_graph_ns, shard->facts.whole_graph_ns);
    if (interval_length(shard->facts.longest_starvation) >
        interval_length(facts->longest_starvation))
        facts->longest_starvation = shard->facts.longest_starvation;
    for (size_t i = 0; advice_rules[i]; i++) {
        tally_absorb(whole->costs_by_rule[i].entries, shard->costs_by_rule[i].entries);
        tally_free(shard->costs_by_rule[i].entries);
    }
    starvation_divider_free(shard->divider);
    g_free(shard);
}

static struct breakdown *sweep_for_rules(struct adviser *adviser)
{
    unsigned shard_count = sweep_shard_count(adviser->run);
    void *shards[MAX_WORKERS];
    struct sweep_observer observer = {
        .data = adviser,
        .host_detail = HOST_DETAIL_COARSE,
        .ran = work_ran,
        .starved = gpu_starved,
        .launching = gpu_awaited_launch,
        .exposed = collective_exposed,
        .batch = visit_batch,
        .batch_events = adviser->request->events | CALL_EVENTS,
        .periods = adviser->request->periods,
        .shard_data = shards,
    };

    for (unsigned i = 0; i < shard_count; i++)
        shards[i] = shard_new(adviser, shard_count);
    g_mutex_init(&adviser->batch_lock);

    struct breakdown *breakdown = sweep_run(adviser->run, &observer);
    g_mutex_clear(&adviser->batch_lock);
    for (unsigned i = 0; i < shard_count; i++)
        absorb_shard(adviser, shards[i]);
    return breakdown;
}

struct advice *advise(struct run *run, const struct advice_request *request)
{
    g_autofree struct device_state *devices = g_new0(struct device_state, run->devices->len);
    g_autoptr(HostSamples) samples = host_samples_read(run);
    g_autoptr(PathShares) path = request->steps ? path_shares_new(run, request->steps) : NULL;
    struct adviser adviser = {run,
                              request,
                              .devices = devices,
                              .call_times = call_times_new(run),
                              .samples = samples,
                              .path = path,
                              .facts.is_steady = request->periods};
    struct advice *advice = g_new0(struct advice, 1);

    subscribe_rules(&adviser);
    open_costs(&adviser, TALLY_CAP);
    for (size_t i = 0; advice_rules[i]; i++)
        if (advice_rules[i]->examine)
            advice_rules[i]->examine(&adviser.costs_by_rule[i]);
    advice->breakdown = sweep_for_rules(&adviser);
    if (request->periods)
        advice->span_with_pauses_ns =
            advise_on_pauses(run, request->periods, adviser.costs_by_rule);

    advice->verdict = verdict_of(run, advice->breakdown, &adviser.facts);
    advice->texts = g_string_chunk_new(1024);
    advice_add_findings(advice, adviser.costs_by_rule, request->attribution);
    for (size_t i = 0; advice_rules[i]; i++)
        tally_free(adviser.costs_by_rule[i].entries);
    call_times_free(adviser.call_times);
    return advice;
}

void advice_free(struct advice *advice)
{
    if (!advice)
        return;
    g_free(advice->verdict.evidence);
    g_ptr_array_unref(advice->verdict.doubts);
    g_free(advice->breakdown);
    g_array_unref(advice->findings);
    g_string_chunk_free(advice->texts);
    g_free(advice);
}

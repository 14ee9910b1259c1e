#include "base/stats.h"
#include "commands/advise/advise_private.h"

enum {
    BOUND_PERCENT =
        25, /* lost to the host, communication or copies, for the verdict to be theirs */
    UNEXPLAINED_PERCENT = 20,
    FEW_OPERATIONS = 10,
};

#define NEAR_TIE 0.8

static const struct {
    const char *name, *title;
} bounds[] = {
    [BOUND_UNKNOWN] = {"unknown", "No verdict"},
    [BOUND_HOST] = {"host-bound", "Host-bound"},
    [BOUND_GPU] = {"gpu-bound", "GPU-bound"},
    [BOUND_COMMUNICATION] = {"communication-bound", "Communication-bound"},
    [BOUND_COPY] = {"copy-bound", "Copy-bound"},
};

const char *bound_name(enum bound bound)
{
    return bounds[bound].name;
}

/* In doubles, as sums over devices may have saturated. */
static double lost_to_host(const struct gpu_time *time)
{
    return (double)time->idle_by_cause[IDLE_STARVED] + (double)time->idle_by_cause[IDLE_LAUNCHING];
}

static double lost_to_data(const struct gpu_time *time)
{
    return (double)MAX(time->exposed_collective_ns, time->exposed_transfer_ns);
}

/* Idle time that is nobody's fault, as far as the trace shows, does not vote. */
static enum bound bound_of(const struct gpu_time *time)
{
    double host = lost_to_host(time), data = lost_to_data(time);

    if (!time->span_ns)
        return BOUND_UNKNOWN;
    if (percent_of(MAX(host, data), host + (double)time->busy_ns) < BOUND_PERCENT)
        return BOUND_GPU;
    /* Profiling slows the host and not the network or the bus, so the host loses a near tie. */
    if (data < NEAR_TIE * host)
        return BOUND_HOST;
    return time->exposed_transfer_ns > time->exposed_collective_ns ? BOUND_COPY
                                                                   : BOUND_COMMUNICATION;
}

static void append_share(GString *text, const char *what, double part, const struct gpu_time *time)
{
    g_string_append_printf(text, "%s %s (%s)", what, TIME(part),
                           human_percent(percent_of(part, (double)time->span_ns)).text);
}

static char *evidence_of(const struct breakdown *breakdown)
{
    const struct gpu_time *time = &breakdown->total;
    bool transfers_matter =
        percent_of(time->exposed_transfer_ns, time->span_ns) >= ADVICE_MINOR_PERCENT;
    int64_t transfer_ns = transfers_matter ? time->exposed_transfer_ns : 0;
    GString *text = g_string_new(NULL);

    if (breakdown->active_devices > 1)
        g_string_printf(text, "Of %s on %zu GPUs together, they", TIME(time->span_ns),
                        breakdown->active_devices);
    else
        g_string_printf(text, "Of %s, the GPU", TIME(time->span_ns));
    append_share(text, transfer_ns ? " computed for" : " computed or copied for",
                 time->busy_ns - time->exposed_collective_ns - transfer_ns, time);
    if (transfer_ns)
        append_share(text, ", waited for copies for", transfer_ns, time);
    if (time->exposed_collective_ns)
        append_share(text, ", only communicated for", time->exposed_collective_ns, time);
    if (percent_of(time->idle_by_cause[IDLE_LAUNCHING], time->span_ns) >= ADVICE_MINOR_PERCENT)
        append_share(text, ", waited for launches on their way for",
                     time->idle_by_cause[IDLE_LAUNCHING], time);
    append_share(text, " and was starved by the host for", time->idle_by_cause[IDLE_STARVED], time);
    if (breakdown->active_devices > 1)
        g_string_replace(text, " was ", " were ", 1);
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}

static char *why_no_verdict(struct run *run, const struct gpu_time *time)
{
    if (run->has_unread_gpu_work)
        return g_strdup("The trace holds GPU work that cutrace cannot read, which would pass for "
                        "idle time. A warning names it.");
    if (run->no_gpu_times)
        return g_strdup_printf("The trace has no GPU times: %s", run->no_gpu_times);
    if (time->untimed_count || time->count)
        return g_strdup("The GPU's work was recorded without its times.");
    if (run->has_gpu_rows)
        return g_strdup("The filters select no GPU work.");
    if (!run_is_complete(run))
        return g_strdup("The trace is incomplete, and what there is of it has no GPU times.");
    if (run_process(run, 0)->windows->len)
        return g_strdup("No GPU work was launched while recording was on.");
    return g_strdup_printf(
        "The trace has no GPU times, so nothing shows whether the GPU or the host "
        "was the limit. If the program does use the GPU, %s.",
        run_process(run, 0)->row.source == SOURCE_RECORDED
            ? "'cutrace doctor' shows whether it can be traced"
            : "profile it with CUDA activity on");
}

#define DOUBT(...) g_ptr_array_add(doubts, g_strdup_printf(__VA_ARGS__))

static void doubt_the_records(GPtrArray *doubts, struct run *run, const struct gpu_time *time)
{
    const int64_t *idle = time->idle_by_cause;
    double unexplained = (double)time->idle_ns - lost_to_host(time);

    if (percent_of(unexplained, time->span_ns) >= UNEXPLAINED_PERCENT) {
        g_autofree char *in_graphs =
            idle[IDLE_IN_GRAPH]
                ? g_strdup_printf(", %s of it inside graph replays", TIME(idle[IDLE_IN_GRAPH]))
                : g_strdup("");
        DOUBT("The GPU seems idle for %s (%s) although its next work was already launched, or "
              "launched unseen%s. Records may be missing, or it waited for events or served "
              "another process.",
              TIME(unexplained), human_percent(percent_of(unexplained, time->span_ns)).text,
              in_graphs);
    }
    if (run->thins_work)
        DOUBT("The filters hide other work, and every gap in which it ran. For the GPU as a whole, "
              "leave out --kernel and --stream.");
    if (!run_is_complete(run))
        DOUBT("The trace is incomplete, and work that is missing from it looks like idle time.");
    if (time->untimed_count)
        DOUBT("%s GPU operation%s had no times, and so may look like idle time.",
              COUNT(time->untimed_count), PLURAL(time->untimed_count));
    if (run->no_gpu_times)
        DOUBT("Some processes have no GPU times, and are left out.");
    if (time->count < FEW_OPERATIONS)
        DOUBT("It rests on only %s GPU operation%s.", COUNT(time->count), PLURAL(time->count));
}

static void doubt_the_host(GPtrArray *doubts, const struct run *run, const struct gpu_time *time,
                           const struct verdict_facts *facts)
{
    struct interval longest = facts->longest_starvation;
    bool is_one_wait = percent_of(interval_length(longest), lost_to_host(time)) >= 50;

    if (is_one_wait && facts->is_steady)
        DOUBT("One wait of %s, at %s, is most of the starvation. 'cutrace report steps' shows "
              "the slow step.",
              TIME(interval_length(longest)), TIME(longest.first));
    else if (is_one_wait)
        DOUBT("One wait of %s is most of the starvation. If that is start-up, leave it out with "
              "--from %.6fs.",
              TIME(interval_length(longest)), (double)longest.last / 1e9);
    if (percent_of(facts->overhead_ns, time->span_ns) >= ADVICE_MINOR_PERCENT)
        DOUBT("Profiling slows the host, so this may be overstated. The profiler's own overhead "
              "kept the GPU waiting for %s.",
              TIME(facts->overhead_ns));
    else if (run_process(run, 0)->row.source == SOURCE_PYTORCH)
        DOUBT("PyTorch's profiler slows the host, so this may be overstated: compare with a step's "
              "time without it.");
}

static void doubt_the_pooling(GPtrArray *doubts, const struct run *run,
                              const struct breakdown *breakdown, enum bound bound)
{
    int64_t world_size = run_process(run, 0)->row.world_size;
    const struct gpu_time *total = &breakdown->total;

    for (guint i = 0; i < run->devices->len; i++) {
        enum bound own = bound_of(&breakdown->by_device[i]);
        if (own != bound && own != BOUND_UNKNOWN) {
            DOUBT("The GPUs differ: %s is %s. See 'cutrace report breakdown'.",
                  run_device(run, i)->label,
                  own == BOUND_GPU ? bounds[own].title : bound_name(own));
            break;
        }
    }
    if (world_size > run->processes->len &&
        percent_of(total->exposed_collective_ns, total->span_ns) >= 10)
        DOUBT("Only %u of %s ranks %s here, so sending cannot be told from waiting for a slower "
              "rank.",
              run->processes->len, COUNT(world_size), run->processes->len == 1 ? "is" : "are");
}

struct verdict verdict_of(struct run *run, const struct breakdown *breakdown,
                          const struct verdict_facts *facts)
{
    const struct gpu_time *time = &breakdown->total;
    enum bound bound = run->has_unread_gpu_work ? BOUND_UNKNOWN : bound_of(time);
    GPtrArray *doubts = g_ptr_array_new_with_free_func(g_free);

    if (bound == BOUND_UNKNOWN)
        return (struct verdict){bound, bounds[bound].title, why_no_verdict(run, time), doubts,
                                facts->is_steady};

    doubt_the_records(doubts, run, time);
    if (bound == BOUND_HOST)
        doubt_the_host(doubts, run, time, facts);
    if (bound == BOUND_GPU && percent_of(facts->whole_graph_ns, time->span_ns) >= BOUND_PERCENT)
        DOUBT("Graphs that were timed as wholes took %s. Any communication, copying or waiting "
              "inside them counts as compute.",
              TIME(facts->whole_graph_ns));
    if ((bound == BOUND_COMMUNICATION || bound == BOUND_COPY) &&
        lost_to_host(time) >= NEAR_TIE * lost_to_data(time))
        DOUBT("It is a close call: waiting for the host costs about as much.");
    doubt_the_pooling(doubts, run, breakdown, bound);
    return (struct verdict){bound, bounds[bound].title, evidence_of(breakdown), doubts,
                            facts->is_steady};
}

/* Cuts a run into graphs of whole steps. Events are followed all along, so that streams and queues
 * are known; what was built outside the wanted steps is thrown away. */
#include "analysis/path/builder.h"
#include "analysis/path/peers.h"

enum {
    ENOUGH_NODES = 300000, /* a graph ends with the step that passes this */
    MAX_NODES = 500000,
    MOST_RANKS = 32,      /* each has blocks open in the cursor */
    NODES_PER_LAUNCH = 3, /* for estimates */
    FEWEST_STEPS = 4,     /* that a graph of several ranks should have room for */
};

struct reader {
    struct builder builder;
    const struct steps *steps;
    struct graph_coverage coverage;
    bool (*visit)(const struct graph *graph, void *data);
    void *data;
    bool is_over;

    guint *boundaries; /* by process: how many starts and ends of steps it has passed */
    bool is_open;      /* the graph is wanted */
    bool in_step;
    struct graph_step step;
    int64_t closes_at; /* when the other ranks have launched all that its last step waits for */
    struct interval extent; /* where steps are not whole: what is wanted, and how far it has got */
    int64_t extent_ns;
};

static struct process_builder *lead_of(struct reader *reader)
{
    return &reader->builder.processes[reader->coverage.lead->index];
}

static void begin_graph(struct reader *reader, bool is_wanted)
{
    builder_begin_graph(&reader->builder);
    reader->is_open = is_wanted;
    reader->in_step = false;
    reader->closes_at = INT64_MAX;
}

static void close_graph(struct reader *reader)
{
    struct builder *builder = &reader->builder;
    struct graph_coverage *coverage = &reader->coverage;

    if (builder->graph.steps->len) {
        coverage->unmatched_collectives += collectives_link(builder);
        coverage->recorded_edges += builder->recorded_edges;
        coverage->inferred_edges += builder->inferred_edges;
        if (coverage->steps_are_whole)
            coverage->step_count += builder->graph.steps->len;
        graph_finish(&builder->graph);
        reader->is_over |= !reader->visit(&builder->graph, reader->data);
    }
    begin_graph(reader, false);
}

static void begin_step(struct reader *reader, int64_t time)
{
    struct process_builder *lead = lead_of(reader);

    reader->step.begin = builder_node(lead, threads_add_mark(lead, time));
    reader->step.backlog = builder_node(lead, streams_join_all(lead, INT64_MAX));
    reader->in_step = true;
}

/* Returns when it was done. */
static int64_t end_step(struct reader *reader, int64_t time, int64_t step_ns)
{
    struct process_builder *lead = lead_of(reader);
    struct point end = threads_add_mark(lead, time);
    struct point done = builder_join(lead, end, streams_join_all(lead, INT64_MAX));

    reader->step.end = builder_node(lead, end);
    reader->step.done = builder_node(lead, done);
    reader->step.step_ns = step_ns;
    g_array_append_val(reader->builder.graph.steps, reader->step);
    reader->in_step = false;
    return done.end;
}

static void pass_lead_start(struct reader *reader, const struct process_steps *own, guint index)
{
    const struct step *step = step_at(own, index);
    bool is_steady = step_is_steady(step);

    /* Other ranks may be ahead, so a graph of several begins a step early. */
    bool leads_in = reader->coverage.rank_count > 1 && index + 1 < own->steps->len &&
                    step_is_steady(step_at(own, index + 1));
    bool was_open = reader->is_open;
    bool has_room = reader->builder.graph.count < ENOUGH_NODES || !reader->builder.graph.steps->len;

    if (!was_open && (is_steady || leads_in) && (index || reader->coverage.rank_count == 1))
        begin_graph(reader, true);
    reader->is_open |= is_steady || leads_in;
    if (is_steady && has_room && (was_open || !leads_in || !index))
        begin_step(reader, step->start);
}

static void pass_lead_end(struct reader *reader, const struct process_steps *own, guint index)
{
    const struct step *step = step_at(own, index);

    if (!reader->in_step)
        return;

    int64_t done = end_step(reader, step->start + step->host_ns, step->step_ns);
    bool is_last = index + 1 == own->steps->len || !step_is_steady(step_at(own, index + 1));
    if (!is_last && reader->builder.graph.count < ENOUGH_NODES)
        return;
    if (reader->coverage.rank_count > 1)
        reader->closes_at = done;
    else
        close_graph(reader);
}

static void pass_boundaries(struct reader *reader, const struct process *process, int64_t time)
{
    const struct process_steps *own = &reader->steps->by_process[process->index];
    bool is_lead = process == reader->coverage.lead && reader->coverage.steps_are_whole;

    for (guint *passed = &reader->boundaries[process->index];
         *passed / 2 < own->steps->len && !reader->is_over; ++*passed) {
        const struct step *step = step_at(own, *passed / 2);
        bool is_end = *passed % 2;

        if (step->start + (is_end ? step->host_ns : 0) > time)
            break;
        reader->builder.processes[process->index].step = *passed / 2 + 1;
        if (is_lead && is_end)
            pass_lead_end(reader, own, *passed / 2);
        else if (is_lead && reader->closes_at == INT64_MAX)
            pass_lead_start(reader, own, *passed / 2);
    }
}

/* Without whole steps, each graph is one stretch, from where the one before it was done. */
static void end_stretch(struct reader *reader, int64_t time)
{
    struct graph *graph = &reader->builder.graph;
    int64_t done = end_step(reader, time, 0);
    int64_t stretch_ns = MAX(done - reader->extent.first, 0);

    g_array_index(graph->steps, struct graph_step, 0).step_ns = stretch_ns;
    reader->extent.first += stretch_ns;
    if (reader->coverage.has_steps)
        reader->coverage.step_count +=
            (double)reader->coverage.steady_count * stretch_ns / reader->extent_ns;
    else
        reader->coverage.step_count = 1;
    close_graph(reader);
}

static void follow_stretches(struct reader *reader, const struct item *item)
{
    bool is_past = item->time >= reader->extent.last;

    if (item->table == TABLE_GPU || item->process != reader->coverage.lead)
        return;
    if (reader->in_step && (is_past || reader->builder.graph.count >= ENOUGH_NODES))
        end_stretch(reader, MIN(item->time, reader->extent.last));
    reader->is_over |= is_past;
    if (reader->in_step || is_past ||
        (!reader->coverage.step_count && item->time < reader->extent.first))
        return;
    if (!reader->coverage.step_count && !reader->coverage.has_steps)
        reader->extent.first = item->time;
    begin_graph(reader, true);
    begin_step(reader, item->time);
}

static void add_item(struct reader *reader, const struct item *item)
{
    struct process_builder *own = &reader->builder.processes[item->process->index];
    size_t limit = reader->is_open ? MAX_NODES : ENOUGH_NODES / 8;

    if (item->time > reader->closes_at || reader->builder.graph.count >= limit) {
        if (reader->in_step && !reader->coverage.steps_are_whole)
            end_stretch(reader, item->time);
        else if (item->table != TABLE_GPU || reader->builder.graph.count >= MAX_NODES)
            close_graph(reader);
    }
    pass_boundaries(reader, item->process, item->time);
    if (!reader->coverage.steps_are_whole)
        follow_stretches(reader, item);

    if (item->table == TABLE_RANGE)
        threads_add_range(own, item->range);
    else if (item->table == TABLE_CALL)
        threads_add_call(own, item->call);
    else if (item->table == TABLE_POLL)
        threads_add_poll(own, item->poll);
    else
        threads_add_work(own, item->gpu);
}

static void read_events(struct reader *reader, struct run *run, const bool *is_followed)
{
    const struct process *lead = reader->coverage.lead;
    struct query query = {.context = CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS | POLL_EVENTS,
                          .processes = is_followed,
                          .gpu_by_launch = true};
    g_autoptr(Cursor) cursor = cursor_open(run, &query);
    int64_t last = 0;

    for (const struct item *item; !reader->is_over && (item = cursor_next(cursor));) {
        add_item(reader, item);
        if (item->process == lead && item->table == TABLE_CALL)
            last = MAX(last, item->time + item->call->duration);
    }
    pass_boundaries(reader, lead, INT64_MAX);
    if (!reader->is_over && reader->in_step && !reader->coverage.steps_are_whole)
        end_stretch(reader, MIN(last, reader->extent.last));
    if (!reader->is_over)
        close_graph(reader);
}

static const struct process *first_worker(const struct run *run)
{
    for (guint i = 0; i < run->processes->len; i++)
        if (!run_process(run, i)->is_auxiliary)
            return run_process(run, i);
    return run_process(run, 0);
}

struct graph_coverage graphs_read(struct run *run, const struct steps *steps,
                                  bool (*visit)(const struct graph *graph, void *data), void *data)
{
    const struct process_steps *slowest = steps_slowest(steps);
    int64_t step_nodes =
        slowest ? NODES_PER_LAUNCH * slowest->steady_gpu_count / slowest->steady.count + 1 : 1;
    g_autofree guint *boundaries = g_new0(guint, run->processes->len);
    g_autofree bool *is_followed = g_new0(bool, run->processes->len);
    struct reader reader = {
        .steps = steps,
        .coverage = {slowest ? run_process(run, slowest - steps->by_process) : first_worker(run),
                     .has_steps = slowest, .steps_are_whole = slowest && step_nodes < ENOUGH_NODES,
                     .steady_count = slowest ? slowest->steady.count : 0},
        .visit = visit,
        .data = data,
        .boundaries = boundaries,
        .closes_at = INT64_MAX,
        .extent = slowest ? steps_steady_extent(steps) : (struct interval){run->start, INT64_MAX},
    };

    if (!run->has_gpu_rows)
        return reader.coverage;
    reader.extent_ns = MAX(reader.extent.last - reader.extent.first, 1);
    peers_choose(run, CLAMP(MAX_NODES / FEWEST_STEPS / step_nodes, 2, MOST_RANKS), is_followed,
                 &reader.coverage);
    builder_init(&reader.builder, run, reader.coverage.lead);
    begin_graph(&reader, false);
    read_events(&reader, run, is_followed);
    builder_clear(&reader.builder);
    return reader.coverage;
}

const char *path_why_missing(const struct run *run)
{
    if (run->has_gpu_rows)
        return "no step or call is selected, or each step has too many events";
    return run->no_gpu_times ? "the trace has no GPU times" : "the trace has no GPU work";
}

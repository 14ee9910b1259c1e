#include "analysis/path/builder.h"

enum {
    FIRST_CAPACITY = 1 << 12
};

void builder_init(struct builder *builder, struct run *run, const struct process *lead)
{
    *builder = (struct builder){
        .graph = {run, lead, .count = 1, .nodes = g_new0(struct node, FIRST_CAPACITY),
                  .recorded = g_new0(struct timing, FIRST_CAPACITY),
                  .typical = g_malloc0_n(run->processes->len, sizeof *builder->graph.typical),
                  .steps = g_array_new(FALSE, FALSE, sizeof(struct graph_step))},
        .capacity = FIRST_CAPACITY,
        .processes = g_new0(struct process_builder, run->processes->len),
        .classes = kernel_classes_new(run),
        .collective_kinds = collective_kinds_new(run),
        .call_uses = g_new0(uint8_t, catalog_size(run->catalog, TABLE_STRING)),
        .collectives = g_array_new(FALSE, FALSE, sizeof(struct rank_kernel)),
    };
    for (guint i = 0; i < run->processes->len; i++) {
        builder->processes[i] = (struct process_builder){builder, .process = run_process(run, i)};
        threads_init(&builder->processes[i]);
        streams_init(&builder->processes[i]);
    }
}

void builder_clear(struct builder *builder)
{
    for (guint i = 0; i < builder->graph.run->processes->len; i++) {
        g_hash_table_unref(builder->processes[i].threads);
        streams_clear(&builder->processes[i]);
    }
    g_free(builder->graph.nodes);
    g_free(builder->graph.recorded);
    g_free(builder->graph.order);
    g_free(builder->graph.typical);
    g_array_unref(builder->graph.steps);
    g_free(builder->processes);
    kernel_classes_free(builder->classes);
    collective_kinds_free(builder->collective_kinds);
    g_free(builder->call_uses);
    g_array_unref(builder->collectives);
}

void builder_begin_graph(struct builder *builder)
{
    builder->base += builder->graph.count;
    builder->graph.count = 1;
    builder->recorded_edges = builder->inferred_edges = 0;
    g_array_set_size(builder->graph.steps, 0);
    g_array_set_size(builder->collectives, 0);
    for (guint i = 0; i < builder->graph.run->processes->len; i++)
        threads_begin_graph(&builder->processes[i]);
}

struct point builder_add(struct process_builder *own, struct node node, int64_t start, int64_t end)
{
    struct builder *builder = own->builder;
    struct graph *graph = &builder->graph;

    if (graph->count == builder->capacity) {
        builder->capacity *= 2;
        graph->nodes = g_renew(struct node, graph->nodes, builder->capacity);
        graph->recorded = g_renew(struct timing, graph->recorded, builder->capacity);
    }
    node.process = own->process->index;
    node.step = own->step;
    graph->nodes[graph->count] = node;
    graph->recorded[graph->count] = (struct timing){start, .end = end};
    return (struct point){end, builder->base + graph->count++};
}

node_id builder_node(struct process_builder *own, struct point point)
{
    if (!point.number)
        return 0;
    if (!builder_holds(own->builder, point))
        point = builder_add(own, (struct node){.kind = NODE_BACKLOG}, point.end, point.end);
    return point.number - own->builder->base;
}

struct point builder_join(struct process_builder *own, struct point a, struct point b)
{
    if (!a.number || !b.number || a.number == b.number)
        return a.number ? a : b;

    struct node join = {.kind = NODE_JOIN};
    join.after[SLOT_ORDER] = builder_node(own, a);
    join.after[SLOT_WAIT] = builder_node(own, b);
    return builder_add(own, join, MAX(a.end, b.end), MAX(a.end, b.end));
}

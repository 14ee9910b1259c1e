/* The critical path, as stretches of time on streams and threads. */
#include <math.h>

#include "analysis/path/walk.h"
#include "commands/html/sections.h"

enum {
    ENOUGH_STRETCHES = 50000, /* the graph that passes this is the last */
    MOST_GRAPHS = 10,         /* of steps; a path that stays on one thread has few stretches */
};

struct stretch {
    struct interval time;
    uint32_t process, lane;
    bool is_on_gpu;
};

/* Pieces come latest first. */
static void add_piece(const struct path_piece *piece, void *data)
{
    GArray *stretches = data;
    struct stretch *later =
        stretches->len ? &g_array_index(stretches, struct stretch, stretches->len - 1) : NULL;
    struct stretch stretch = {piece->time, piece->node->process, piece->node->lane,
                              piece->node->kind > NODE_RETURN};

    if (piece->part == PART_UNEXPLAINED)
        return;
    if (later && later->time.first == stretch.time.last && later->process == stretch.process &&
        later->lane == stretch.lane && later->is_on_gpu == stretch.is_on_gpu)
        later->time.first = stretch.time.first;
    else
        g_array_append_val(stretches, stretch);
}

struct path_reading {
    GArray *stretches;
    int64_t graphs_left;
};

static bool add_graph(const struct graph *graph, void *data)
{
    struct path_reading *reading = data;

    path_walk_recorded(graph, add_piece, reading->stretches);
    return reading->stretches->len < ENOUGH_STRETCHES && --reading->graphs_left > 0;
}

void page_write_critical_path(struct page *page)
{
    struct json *json = page->document.json;
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    const struct steps *steps = input_measured_steps(page->input);
    struct path_reading reading = {stretches, steps_slowest(steps) ? MOST_GRAPHS : INT64_MAX};
    struct graph_coverage coverage = graphs_read(page->run, steps, add_graph, &reading);

    json_begin_object(json, "critical_path");
    json_int(json, "step_count", coverage.has_steps ? llround(coverage.step_count) : 0);
    json_bool(json, "is_inferred", coverage.inferred_edges);
    json_begin_array(json, "stretches");
    for (guint i = 0; i < stretches->len; i++) {
        const struct stretch *stretch = &g_array_index(stretches, struct stretch, i);

        json_begin_array(json, NULL);
        json_text(json, NULL, stretch->is_on_gpu ? "stream" : "calls");
        json_int(json, NULL, stretch->process);
        json_int(json, NULL, (int32_t)stretch->lane);
        json_int(json, NULL, stretch->time.first);
        json_int(json, NULL, stretch->time.last - stretch->time.first);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

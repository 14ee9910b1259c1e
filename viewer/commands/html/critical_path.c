/* The critical path, as stretches of time on streams and threads. */
#include <math.h>

#include "analysis/path/walk.h"
#include "commands/html/sections.h"

enum {
    ENOUGH_STRETCHES = 50000 /* the graph that passes this is the last */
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

static bool add_graph(const struct graph *graph, void *stretches)
{
    path_walk_recorded(graph, add_piece, stretches);
    return ((GArray *)stretches)->len < ENOUGH_STRETCHES;
}

void page_write_critical_path(struct page *page)
{
    struct json *json = page->document.json;
    g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
    struct graph_coverage coverage =
        graphs_read(page->run, input_measured_steps(page->input), add_graph, stretches);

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

#include "analysis/path/totals.h"
#include "base/order.h"
#include "commands/flame/flame_stacks.h"

static bool add_graph(const struct graph *graph, void *totals)
{
    path_walk_recorded(graph, path_totals_add, totals);
    return true;
}

static int heaviest_first(const void *left, const void *right)
{
    return compare_int64(((const struct path_entry *)right)->total_ns,
                         ((const struct path_entry *)left)->total_ns);
}

static void spell_out(const struct path_entry *entry, struct attribution *attribution,
                      GArray *frames)
{
    static const enum shown_kind kinds[PATH_PARTS] = {SHOWN_KERNEL, SHOWN_COPY, SHOWN_KERNEL,
                                                      SHOWN_CALL,   SHOWN_NOTE, SHOWN_NOTE};
    const GArray *leading = attribution_frames(attribution, &entry->place);
    guint depth = leading->len;

    /* Host code comes before the call, so it is not within that call's operators or libraries. */
    for (guint i = 0; !entry->name && i < leading->len; i++)
        if (shown_is_user_code(shown_frame_at(leading, i)))
            depth = i + 1;
    g_array_append_vals(g_array_set_size(frames, 0), leading->data, depth);
    if (!depth && entry->range)
        g_array_append_val(frames, ((struct shown_frame){SHOWN_RANGE, .name = entry->range}));
    g_array_append_val(frames, ((struct shown_frame){entry->name ? kinds[entry->part] : SHOWN_NOTE,
                                                     .name = entry->name ?: "(host code)"}));
}

void flame_critical_stacks(struct run *run, const struct steps *steps,
                           struct attribution *attribution,
                           void (*visit)(const struct flame_stack *stack, void *data), void *data)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct shown_frame));
    g_auto(PathTotals) totals;

    path_totals_init(&totals, run);
    struct graph_coverage coverage = graphs_read(run, steps, add_graph, &totals);
    if (!coverage.step_count)
        run_warn(run, "%s, so there is no critical path", path_why_missing(run));
    if (coverage.inferred_edges)
        run_warn(run, "some of the path's edges are inferred from timing: see 'cutrace report "
                      "critical-path'");

    g_autoptr(GArray) entries = path_entries(&totals, run);
    g_array_sort(entries, heaviest_first);
    for (guint i = 0; i < entries->len; i++) {
        const struct path_entry *entry = &g_array_index(entries, struct path_entry, i);

        spell_out(entry, attribution, frames);
        visit(&(struct flame_stack){(const struct shown_frame *)frames->data, frames->len,
                                    entry->total_ns, entry->count},
              data);
    }
}

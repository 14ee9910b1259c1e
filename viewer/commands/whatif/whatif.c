#include "commands/whatif/whatif.h"

#include "base/order.h"
#include "cli/path_text.h"
#include "commands/whatif/candidates.h"

enum {
    RANKED_CHANGES = 10
};

struct trial {
    struct whatif *whatif;
    struct attribution *attribution;
    const struct host_samples *samples;
    GArray *changes;
    char **hints;     /* by change: near names, if the first graph had no match */
    int64_t left_out; /* steps that only led a replay in */

    /* By node of the current graph. */
    struct timing *timings;
    struct pace *paces;
};

enum path_part path_largest_part(const struct path_totals *totals)
{
    enum path_part largest = 0;

    for (enum path_part part = 0; part < PATH_PARTS; part++)
        largest = totals->by_part[part] > totals->by_part[largest] ? part : largest;
    return largest;
}

static int64_t replay_changed(struct trial *trial, const struct graph *graph,
                              struct change *changes, size_t count, struct path_totals *path)
{
    changes_apply(changes, count, graph, trial->attribution, trial->samples, trial->paces);
    graph_replay(graph, trial->paces, trial->timings);
    path_walk_replayed(graph, trial->timings, path_totals_add, path);
    return graph_replayed_ns(graph, trial->timings);
}

static int fastest_first(const void *left, const void *right)
{
    return compare_int64(((const struct outcome *)left)->total_ns,
                         ((const struct outcome *)right)->total_ns);
}

static void rank_candidates(struct trial *trial, const struct graph *graph)
{
    g_autoptr(GArray) candidates = candidates_find(graph, trial->attribution);
    struct whatif *whatif = trial->whatif;

    for (guint i = 0; i < candidates->len; i++) {
        struct change *change = &g_array_index(candidates, struct change, i);
        g_auto(PathTotals) path;

        path_totals_init(&path, graph->run);
        int64_t total_ns = replay_changed(trial, graph, change, 1, &path);
        if (whatif->baseline_ns - total_ns > whatif->baseline_ns / 1000)
            g_array_append_val(whatif->ranking, ((struct outcome){change_text(change), total_ns,
                                                                  path_largest_part(&path)}));
    }
    g_array_sort(whatif->ranking, fastest_first);
    g_array_set_size(whatif->ranking, MIN(whatif->ranking->len, RANKED_CHANGES));
}

static void try_changes(struct trial *trial, const struct graph *graph)
{
    struct change *changes = (struct change *)trial->changes->data;

    add_saturating(
        &trial->whatif->predicted_ns,
        replay_changed(trial, graph, changes, trial->changes->len, &trial->whatif->path));
    for (guint i = 0; i < trial->changes->len; i++)
        if (!changes[i].has_matched && !trial->hints[i] && changes[i].kind <= CHANGE_LINE)
            trial->hints[i] = change_near_names(&changes[i], graph, trial->attribution);
}

static bool try_graph(const struct graph *graph, void *data)
{
    struct trial *trial = data;
    struct whatif *whatif = trial->whatif;
    g_autofree struct timing *timings = g_new(struct timing, graph->count);
    g_autofree struct pace *paces = g_new(struct pace, graph->count);

    trial->timings = timings;
    trial->paces = paces;
    trial->left_out += (int64_t)graph_first_replayed_step(graph);
    for (size_t i = graph_first_replayed_step(graph); i < graph->steps->len; i++)
        add_saturating(&whatif->recorded_ns, graph_step_at(graph, i)->step_ns);
    graph_replay(graph, NULL, timings);
    add_saturating(&whatif->baseline_ns, graph_replayed_ns(graph, timings));
    if (trial->changes->len)
        try_changes(trial, graph);
    else
        rank_candidates(trial, graph);
    return trial->changes->len;
}

static void refuse_change(const struct change *change, const char *hint, GError **error)
{
    g_autofree char *text = change_text(change);

    if (change->kind == CHANGE_STRAGGLERS)
        g_set_error(error, RUN_ERROR, 0, "--no-stragglers needs the traces of two ranks or more");
    else if (change->kind > CHANGE_LINE)
        g_set_error(
            error, RUN_ERROR, 0,
            "%s matches nothing: the steps have no such work; 'cutrace report critical-path' "
            "shows what they have",
            text);
    else
        g_set_error(error, RUN_ERROR, 0, "%s matches no %s in the steps; %s%s", text,
                    change->kind == CHANGE_LINE ? "line that calls CUDA"
                                                : "kernel, operator or range",
                    *hint ? "the nearest are " : "the trace has no lines of your code", hint);
}

static bool check_matches(const struct trial *trial, const struct run *run, GError **error)
{
    if (!trial->whatif->recorded_ns) {
        g_set_error(error, RUN_ERROR, 0, "there is nothing to replay in %s: %s", run->name,
                    path_why_missing(run));
        return false;
    }
    for (guint i = 0; i < trial->changes->len; i++) {
        const struct change *change = &g_array_index(trial->changes, struct change, i);

        if (!change->has_matched) {
            refuse_change(change, trial->hints[i], error);
            return false;
        }
    }
    return true;
}

static void outcome_clear(void *outcome)
{
    g_free(((struct outcome *)outcome)->change);
}

struct whatif *whatif_run(struct run *run, const struct steps *steps,
                          struct attribution *attribution, GArray *changes, GError **error)
{
    g_autoptr(Whatif) whatif = g_new0(struct whatif, 1);
    g_autoptr(GPtrArray) hints = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_set_size(hints, (int)changes->len);
    whatif->ranking = g_array_new(FALSE, FALSE, sizeof(struct outcome));
    g_array_set_clear_func(whatif->ranking, outcome_clear);
    path_totals_init(&whatif->path, run);

    g_autoptr(HostSamples) samples = host_samples_read(run);
    struct trial trial = {whatif, attribution, samples, changes, .hints = (char **)hints->pdata};
    whatif->coverage = graphs_read(run, steps, try_graph, &trial);
    whatif->coverage.step_count -= (double)trial.left_out;
    return check_matches(&trial, run, error) ? g_steal_pointer(&whatif) : NULL;
}

void whatif_free(struct whatif *whatif)
{
    path_totals_clear(&whatif->path);
    g_array_unref(whatif->ranking);
    g_free(whatif);
}

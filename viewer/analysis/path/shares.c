#include "analysis/path/shares.h"

#include "analysis/path/walk.h"
#include "base/tally.h"

enum {
    MOST_PROCESSES = 64,
    MOST_UNEXPLAINED_PERCENT = 5,
};

struct share {
    int64_t total_ns, on_path_ns;
};

struct path_shares {
    struct run *run;
    const struct steps *steps;
    gsize is_read;
    struct tally *by_work;
    int64_t total_ns, unexplained_ns;
    bool is_trusted;
};

static struct share *share_at(struct path_shares *shares, const struct node *node)
{
    return tally_at(shares->by_work, 0, TALLY_KEY(node->site, node->name));
}

static void add_piece(const struct path_piece *piece, void *data)
{
    struct path_shares *shares = data;
    int64_t length = piece->time.last - piece->time.first;

    add_saturating(&shares->total_ns, length);
    if (piece->part == PART_UNEXPLAINED)
        add_saturating(&shares->unexplained_ns, length);
    else if (piece->part < PART_HOST)
        add_saturating(&share_at(shares, piece->node)->on_path_ns, length);
}

/* The path is on one rank at a time, so it is held against what one rank does. */
static bool add_graph(const struct graph *graph, void *shares)
{
    path_walk_recorded(graph, add_piece, shares);
    for (size_t i = 0; i < graph->steps->len; i++)
        for (node_id id = graph_step_at(graph, i)->begin; id < graph_step_at(graph, i)->end; id++)
            if (graph_is_lead_work(graph, id))
                add_saturating(&share_at(shares, &graph->nodes[id])->total_ns,
                               timing_duration(&graph->recorded[id]));
    return false;
}

static void read_sample(struct path_shares *shares)
{
    graphs_read(shares->run, shares->steps, add_graph, shares);
    tally_finish(shares->by_work);
    shares->is_trusted =
        percent_of(shares->unexplained_ns, shares->total_ns) <= MOST_UNEXPLAINED_PERCENT;
}

struct path_shares *path_shares_new(struct run *run, const struct steps *steps)
{
    static const struct tally_type type = {.size = sizeof(struct share)};

    if (!steps_slowest(steps) || run->processes->len > MOST_PROCESSES)
        return NULL;

    struct path_shares *shares = g_new(struct path_shares, 1);
    *shares = (struct path_shares){run, steps, .by_work = tally_new(&type, TALLY_CAP, 1)};
    return shares;
}

void path_shares_free(struct path_shares *shares)
{
    tally_free(shares->by_work);
    g_free(shares);
}

double path_share_of(struct path_shares *shares, site_id site, const char *name)
{
    if (g_once_init_enter(&shares->is_read)) {
        read_sample(shares);
        g_once_init_leave(&shares->is_read, true);
    }

    const struct share *share =
        shares->is_trusted ? tally_find(shares->by_work, TALLY_KEY(site, name)) : NULL;
    return share && share->on_path_ns < share->total_ns
               ? (double)share->on_path_ns / (double)share->total_ns
               : 1;
}

#include "analysis/path/totals.h"

#include "base/order.h"

struct piece_sums {
    int64_t count, total_ns;
};

static const struct tally_type tally_of_pieces = {.size = sizeof(struct piece_sums)};

static const char *const delay_names[EDGE_KINDS] = {
    [EDGE_INSTANT] = "(between operations)",    [EDGE_LAUNCH] = "(from launch to start)",
    [EDGE_STREAM] = "(between operations)",     [EDGE_COPY_LAUNCH] = "(from launch to start)",
    [EDGE_GRAPH] = "(between operations)",      [EDGE_GRAPH_LAUNCH] = "(from launch to start)",
    [EDGE_EVENT] = "(between operations)",      [EDGE_STREAM_COPY] = "(between operations)",
    [EDGE_WAKE] = "(from the GPU to the host)", [EDGE_QUEUE] = "(from the GPU to the host)",
};

void path_totals_init(struct path_totals *totals, const struct run *run)
{
    *totals = (struct path_totals){.by_process = g_new0(int64_t, run->processes->len),
                                   .by_node = tally_new(&tally_of_pieces, TALLY_CAP, 1)};
}

void path_totals_clear(struct path_totals *totals)
{
    g_free(totals->by_process);
    tally_free(totals->by_node);
}

/* Its parts are the path's part and the node's kind, a name, a site, and a capture site or scope.
 */
static struct tally_key key_of(const struct path_piece *piece)
{
    const struct node *node = piece->node;

    if (piece->part == PART_LATENCY)
        return *TALLY_KEY(PART_LATENCY, delay_names[piece->edge]);
    if (piece->part == PART_UNEXPLAINED)
        return *TALLY_KEY(PART_UNEXPLAINED, "(unexplained)", node->site);
    if (piece->edge == EDGE_HOST && node->kind == NODE_CALL)
        return *TALLY_KEY(PART_HOST, NULL, node->site);
    return *TALLY_KEY(piece->part + PATH_PARTS * node->kind, node->name, node->site, node->outer);
}

void path_totals_add(const struct path_piece *piece, void *data)
{
    struct path_totals *totals = data;
    struct tally_key key = key_of(piece);
    struct piece_sums *sums = tally_at(totals->by_node, 0, &key);
    int64_t length = piece->time.last - piece->time.first;

    add_saturating(&totals->total_ns, length);
    add_saturating(&totals->by_part[piece->part], length);
    add_saturating(&totals->by_process[piece->node->process], length);
    add_saturating(&sums->total_ns, length);
    sums->count++;
}

static struct path_entry entry_of(const struct run *run, const struct tally_key *key)
{
    if (!key)
        return (struct path_entry){PART_UNEXPLAINED, .name = "(other)"};

    enum node_kind kind = key->part[0].number / PATH_PARTS;
    struct path_entry entry = {key->part[0].number % PATH_PARTS, key->part[1].text,
                               .place.site = key->part[2].number};

    if (entry.part < PART_HOST) {
        entry.place.capture_site = key->part[3].number;
        entry.place.kernel = entry.name;
    } else if (kind >= NODE_RANGE_BEGIN && kind <= NODE_MARK) {
        scope_id outer = key->part[3].number;

        entry.range = kind == NODE_RANGE_BEGIN
                          ? run_text_or_null(run, catalog_scope(run->catalog, outer)->name)
                          : entry.name;
        entry.name = NULL;
        entry.ends_at_range = true;
        /* The next call may be far from a range that ends before it. */
        if (kind == NODE_RANGE_END)
            entry.place.site = 0;
    }
    return entry;
}

GArray *path_entries(struct path_totals *totals, const struct run *run)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct path_entry));

    for (size_t i = 0, count = tally_finish(totals->by_node); i < count; i++) {
        struct path_entry entry = entry_of(run, tally_key(totals->by_node, i));
        const struct piece_sums *sums = tally_value(totals->by_node, i);

        entry.count = sums->count;
        entry.total_ns = sums->total_ns;
        g_array_append_val(entries, entry);
    }
    return entries;
}

static struct path_row row_of(const struct path_entry *entry, struct attribution *attribution)
{
    struct path_row row = {entry->part, entry->name ?: "(host code)",
                           attribution_launch_line(attribution, &entry->place), entry->range,
                           .total_ns = entry->total_ns};

    if (!entry->ends_at_range)
        row.range = attribution_range(attribution, entry->place.site);
    if (entry->name)
        row.operator= attribution_operator(attribution, &entry->place);
    return row;
}

static int by_identity(const void *left, const void *right)
{
    const struct path_row *a = left, *b = right;

    return compare_int64(a->part, b->part) ?: g_strcmp0(a->name, b->name) ?:
           g_strcmp0(a->line ? a->line->text : NULL, b->line ? b->line->text : NULL) ?:
           g_strcmp0(a->range, b->range) ?: g_strcmp0(a->operator, b->operator);
}

static int by_time(const void *left, const void *right)
{
    const struct path_row *a = left, *b = right;

    return compare_int64(b->total_ns, a->total_ns) ?: by_identity(a, b);
}

GArray *path_rows(struct path_totals *totals, const struct run *run,
                  struct attribution *attribution)
{
    g_autoptr(GArray) entries = path_entries(totals, run);
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct path_row));
    guint kept = 0;

    for (guint i = 0; i < entries->len; i++) {
        struct path_row row = row_of(&g_array_index(entries, struct path_entry, i), attribution);
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, by_identity);

    struct path_row *all = (struct path_row *)rows->data;
    for (guint i = 0; i < rows->len; i++)
        if (kept && by_identity(&all[kept - 1], &all[i]) == 0)
            add_saturating(&all[kept - 1].total_ns, all[i].total_ns);
        else
            all[kept++] = all[i];
    g_array_sort(g_array_set_size(rows, kept), by_time);
    return rows;
}

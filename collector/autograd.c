#include "autograd.h"

enum {
    KEPT_NODES = 1 << 18
};

struct made_node {
    uint64_t sequence;
    uint32_t maker;
    uint32_t site;
};

struct autograd {
    struct tables *tables;
    struct ranges *ranges;
    struct made_node *nodes; /* NULL until there is one */
};

struct autograd *autograd_new(struct tables *tables, struct ranges *ranges)
{
    return g_memdup2(&(struct autograd){tables, ranges, NULL}, sizeof(struct autograd));
}

void autograd_free(struct autograd *autograd)
{
    g_free(autograd->nodes);
    g_free(autograd);
}

/* Each thread counts from 0, and some at the same pace, so their places are spread apart. */
static size_t place_of(const struct node_record *record)
{
    return (record->sequence + record->maker * (uint64_t)(KEPT_NODES * 0.618)) % KEPT_NODES;
}

/* A node may be made while another runs, by checkpointing or for a second derivative. It is then
 * tied to the place in the forward pass proper, so that no chain of sites is longer than two. */
static site_id site_of_new_node(struct autograd *autograd, const struct lane_reader *lane,
                                uint16_t stack)
{
    site_id id = ranges_site(autograd->ranges, lane, &(struct origin){.stack = stack});
    struct site_row site = *catalog_site(autograd->tables->catalog, id);

    if (!site.forward)
        return id;
    if (!site.stack)
        return site.forward;
    site.forward = catalog_site(autograd->tables->catalog, site.forward)->forward ?: site.forward;
    return tables_intern(autograd->tables, TABLE_SITE, &site);
}

void autograd_add_node(struct autograd *autograd, const struct lane_reader *lane,
                       const struct node_record *record)
{
    if (!autograd->nodes)
        autograd->nodes = g_new0(struct made_node, KEPT_NODES);
    autograd->nodes[place_of(record)] = (struct made_node){
        record->sequence, record->maker, site_of_new_node(autograd, lane, record->stack)};
}

site_id autograd_site_of(const struct autograd *autograd, const struct node_record *record)
{
    const struct made_node *node = autograd->nodes ? &autograd->nodes[place_of(record)] : NULL;

    return node && node->sequence == record->sequence && node->maker == record->maker ? node->site
                                                                                      : 0;
}

void autograd_move(struct autograd *autograd, struct catalog_copier *copier)
{
    for (size_t i = 0; autograd->nodes && i < KEPT_NODES; i++)
        if (autograd->nodes[i].site)
            autograd->nodes[i].site = catalog_copy(copier, TABLE_SITE, autograd->nodes[i].site);
}

/* A change that the user asks about, and what it does to a graph's times. */
#pragma once

#include "analysis/attribution/attribution.h"
#include "analysis/host/samples.h"
#include "analysis/path/replay.h"

enum change_kind {
    CHANGE_NAMED, /* kernels, operators or ranges */
    CHANGE_LINE,  /* whatever is done with this line on the stack */
    CHANGE_HOST,
    CHANGE_COMMUNICATION,
    CHANGE_COPIES,
    CHANGE_STRAGGLERS,
};

struct change {
    enum change_kind kind;
    char *target; /* the pattern, or a line's file */
    int64_t line;
    double speed_up; /* infinite to remove it */
    bool has_matched;
};

/* An array of struct change, which frees their targets. */
GArray *changes_new(void);

/* These add to `changes`. False with a usage error. */
bool changes_add_speed_up(GArray *changes, const char *text, GError **error); /* "TARGET=FACTOR" */
bool changes_add_removal(GArray *changes, const char *target, GError **error);
void changes_add(GArray *changes, const char *target, double speed_up);
void changes_add_no_stragglers(GArray *changes);

/* As it is written on the command line, for g_free(). */
char *change_text(const struct change *change);

/* Sets `paces`, by node, to the effect of them all, and notes which matched something. */
void changes_apply(struct change *changes, size_t count, const struct graph *graph,
                   struct attribution *attribution, const struct host_samples *samples,
                   struct pace *paces);

/* stragglers.c. False if the graph has only one rank. */
bool stragglers_level(const struct graph *graph, struct pace *paces);

/* near_names.c: what the graph has that is most like the change's target, parted by ", ", for
 * g_free(). */
char *change_near_names(const struct change *change, const struct graph *graph,
                        struct attribution *attribution);

static inline struct launch_place node_place(const struct node *node)
{
    return node_is_gpu_work(node) || node->kind == NODE_ARRIVAL
               ? (struct launch_place){node->site, node->capture_site, node->name}
               : (struct launch_place){.site = node->site};
}

static inline bool node_bounds_range(const struct node *node)
{
    return node->kind >= NODE_RANGE_BEGIN && node->kind <= NODE_MARK;
}

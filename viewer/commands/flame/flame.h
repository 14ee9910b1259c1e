/* A flame graph: stacks merged into a tree. It owns its texts, so it may outlive its run. */
#pragma once

#include "commands/flame/flame_stacks.h"

struct flame_options {
    enum flame_weight weight;
    bool inverted;                /* kernels at the root, and their callers above */
    bool no_lines;                /* one frame for a function, not one for each of its lines */
    bool all_frames;              /* leave library frames as they are */
    const struct steps *steps;    /* for FLAME_CRITICAL, while the graph is made */
    struct breakdown **breakdown; /* unless NULL, FLAME_IDLE leaves its sweep's there */
};

/* What a frame says. Many nodes share one. */
struct flame_label {
    enum shown_kind kind;
    bool is_library;
    const char *text;     /* "forward (model.py:42)"; a kernel's whole name */
    const char *function; /* a native function's whole signature, if `text` lacks it; or "" */
    const char *place;    /* "/src/model.py:42", or a binary's path, or "" */
};

struct flame_node {
    uint32_t label;  /* an index into the labels */
    uint32_t parent; /* an index into the nodes */
    uint32_t depth;
    int64_t total, self;  /* weights with and without the children's */
    int64_t count;        /* of the events within `total` */
    int64_t inferred;     /* the part of `total` for which this frame was borrowed */
    double before, after; /* comparisons only: each run's scaled total */
};

struct flame {
    struct flame_options options;
    bool is_comparison;
    GPtrArray *labels; /* struct flame_label */

    /* struct flame_node, depth first and heaviest first. Node 0 is the root, "all"; no other has a
     * total of 0. */
    GArray *nodes;

    /* For flame_tree.c alone. */
    GStringChunk *texts;
    GHashTable *label_numbers, *children;
};

struct flame *flame_of_run(struct run *run, struct attribution *attribution,
                           const struct flame_options *options);

/* Merges two flame graphs that have the same options; `no_lines` keeps an edit from moving every
 * frame. Each one's weights are multiplied by its scale, such as 1.0 / steps. A stack weighs what
 * it does in the run where it is larger, so what has gone shows as well as what is new. */
struct flame *flame_compare(const struct flame *before, double before_scale,
                            const struct flame *after, double after_scale);

void flame_free(struct flame *flame);
typedef struct flame Flame;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flame, flame_free)

static inline struct flame_node *flame_node_at(const struct flame *flame, size_t index)
{
    return &g_array_index(flame->nodes, struct flame_node, index);
}

static inline const struct flame_label *flame_label_of(const struct flame *flame,
                                                       const struct flame_node *node)
{
    return g_ptr_array_index(flame->labels, node->label);
}

/* The critical path: back from the last step's end, always to what was waited for last.
 *
 * It is one path through all steps, since work that trails a step may be hidden by the next. */
#pragma once

#include "analysis/path/graph.h"

enum path_part {
    PART_KERNEL,
    PART_COPY,
    PART_COLLECTIVE,
    PART_HOST,
    PART_LATENCY, /* the usual delay from a launch, from earlier work, or until the host wakes */
    PART_UNEXPLAINED,
    PATH_PARTS
};

/* "kernel", "copy", "collective", "host", "latency" and "unexplained". */
extern const char *const path_part_names[PATH_PARTS];

struct path_piece {
    enum path_part part;
    const struct node *node; /* that it is, or leads up to */
    enum edge_kind edge;     /* of a latency, or EDGE_HOST for the code before the node */
    struct interval time;    /* on the clock of the node's process */
};

typedef void path_visitor(const struct path_piece *piece, void *data);

/* Gives the pieces of the recorded steps, latest first. Those of a step add up to it exactly. */
void path_walk_recorded(const struct graph *graph, path_visitor *visit, void *data);

/* The same for the steps of a replay that count. */
void path_walk_replayed(const struct graph *graph, const struct timing *timings,
                        path_visitor *visit, void *data);

/* Runs a graph forward: each node starts a typical delay after what it waits for. */
#pragma once

#include "analysis/path/graph.h"

/* What a node's recorded times are multiplied by. */
struct pace {
    float before;   /* the host code that leads to it */
    float duration; /* 0 removes it, with its wait and its delays */
};

/* `paces` is by node, or NULL for no change. Fills `timings`, by node. */
void graph_replay(const struct graph *graph, const struct pace *paces, struct timing *timings);

/* A replay starts with an idle GPU, so its first step does not count, unless it is the only one. */
static inline size_t graph_first_replayed_step(const struct graph *graph)
{
    return graph->steps->len > 1;
}

/* When a step's clock ran, as `report steps` defines that. */
struct interval graph_step_time(const struct graph *graph, const struct timing *timings,
                                size_t index);

/* The sum over the steps that count. */
int64_t graph_replayed_ns(const struct graph *graph, const struct timing *timings);

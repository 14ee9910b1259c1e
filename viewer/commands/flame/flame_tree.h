/* Grows a flame graph. For flame.c. */
#pragma once

#include "commands/flame/flame.h"

enum {
    FLAME_MAX_NODES = 400000
};

struct flame *flame_begin(const struct flame_options *options);

/* The index of a copy of `label`, which equal labels share. */
uint32_t flame_add_label(struct flame *flame, const struct flame_label *label);

/* Finds or makes a node. Past FLAME_MAX_NODES, there is no new one: it returns 0. */
uint32_t flame_child(struct flame *flame, uint32_t parent, uint32_t label);

/* Until this, a node's weights and count are of the stacks that end there, and `total` is unused.
 * It adds up the children's and puts the nodes in order. */
void flame_finish(struct flame *flame);

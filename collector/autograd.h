/* Remembers where PyTorch's autograd nodes were made, so that what a node does in the backward pass
 * is tied to that place. */
#pragma once

#include "ranges.h"

struct autograd *autograd_new(struct tables *tables, struct ranges *ranges);
void autograd_free(struct autograd *autograd);

void autograd_add_node(struct autograd *autograd, const struct lane_reader *lane,
                       const struct node_record *record);

/* 0 if the node was made between windows, or too long ago. */
site_id autograd_site_of(const struct autograd *autograd, const struct node_record *record);

/* Most nodes will never be asked about again, so what does not fit is no loss yet. */
void autograd_move(struct autograd *autograd, struct catalog_copier *copier);

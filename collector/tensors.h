/* Follows the blocks that PyTorch's allocator has handed out, in windows and between them, so that
 * any part of a trace knows who holds its memory. */
#pragma once

#include "facts.h"

struct tensors *tensors_new(struct tables *tables, struct facts *facts);
void tensors_free(struct tensors *tensors);

void tensors_add(struct tensors *tensors, const struct memory_row *row, bool is_in_window);

/* A window has opened: writes what was allocated while none was. */
void tensors_reveal(struct tensors *tensors, int64_t time);

void tensors_restate(struct tensors *tensors, int64_t time);
void tensors_move(struct tensors *tensors, struct catalog_copier *copier);

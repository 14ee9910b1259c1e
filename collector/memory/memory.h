/* Follows what CUDA and PyTorch's allocator have handed out, in windows and between them, so that a
 * release knows its size and any part of a trace knows who holds its memory. */
#pragma once

#include "facts.h"

struct memory *memory_new(struct tables *tables, struct facts *facts);
void memory_free(struct memory *memory);

/* For a call that succeeded. */
void memory_follow_call(struct memory *memory, const struct call_record *record,
                        const struct call_row *call);

void memory_follow_tensor(struct memory *memory, const struct memory_row *row, bool is_in_window);

/* A window has opened: writes what was allocated while none was. */
void memory_reveal(struct memory *memory, int64_t time);

void memory_restate(struct memory *memory, int64_t time);
void memory_move(struct memory *memory, struct catalog_copier *copier);

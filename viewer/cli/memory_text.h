/* How the summary and the memory report tell of a GPU that ran out of memory. */
#pragma once

#include "cli/input.h"
#include "output/sheet.h"

/* On the terminal, the last such error and who held the memory then, if there was one. In JSON,
 * "out_of_memory": that for each process and GPU. */
void memory_text_write_refusals(struct document *document, struct input *input);

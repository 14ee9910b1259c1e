/* What was taken for a step, and which part of the run was judged, as every command says it. */
#pragma once

#include "cli/input.h"
#include "output/sheet.h"

/* "optimiser updates (train.py:50 in main)", or why there are no steps. For g_free(). */
char *steps_text_definition(struct input *input);

/* In JSON, `source` and `other_loops`; on a terminal, a line for each of those loops. */
void steps_text_write_loops(struct document *document, struct input *input);

/* The step time and start-up: a few lines, or `steps` and `judged` in JSON. */
void steps_text_write_overview(struct document *document, struct input *input);

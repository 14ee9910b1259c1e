/* Gives the frames in each segment their names. A second thread looks them up, ELF names first and
 * DWARF after, so that draining never waits and a run that is cut short still has names. */
#pragma once

#include "facts.h"

struct symbols *symbols_new(struct tables *tables, struct facts *facts, const char *debug_dirs);
void symbols_free(struct symbols *symbols);

/* Opens the file at once, since JIT compilers delete theirs. `name` is its path as the catalog has
 * it. */
void symbols_open_module(struct symbols *symbols, const char *path, const char *name,
                         const char *build_id);

/* Asks about the frames that the segment has newly used, and writes the answers that have come. */
void symbols_write_new(struct symbols *symbols);
bool symbols_are_idle(const struct symbols *symbols);

void symbols_restate(struct symbols *symbols);

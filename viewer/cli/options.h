/* Options that commands share. List a set in the command's `options`, then call what goes with it.
 */
#pragma once

#include "cli/command.h"
#include "output/sheet.h"
#include "run/run.h"

/* --from, --to, --process, --rank, --device, --stream, --range, --kernel, --keep-counters, --run
 * and --merge-runs. */
extern const struct option_set filter_options;
const struct selection *given_selection(void);

/* Opens `paths`, usually all of the command's arguments, with those filters. */
struct run *open_selected_run(char *const *paths, GError **error);

/* --format table|csv|json, --sort and --limit. False with a usage error. */
extern const struct option_set document_options;
bool document_from_options(struct document *document, GError **error);

/* -o and --output. The path is NULL if there was none; outfile_open() then takes stdout. */
extern const struct option_set output_options;
const char *given_output(void);

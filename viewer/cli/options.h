/* Options that commands share. List a set in the command's `options`; the driver applies it. */
#pragma once

#include "cli/command.h"
#include "output/sheet.h"
#include "run/run.h"

/* --from, --to, --process, --rank, --device, --stream, --range, --kernel, --steady,
 * --keep-counters, --run and --merge-runs. */
extern const struct option_set filter_options;
const struct selection *given_selection(void);
bool given_steady(void);

/* --format table|csv|json, --sort and --limit. False with a usage error. */
extern const struct option_set document_options;
bool document_from_options(struct document *document, GError **error);

/* -o and --output. The path is NULL if there was none; outfile_open() then takes stdout. */
extern const struct option_set output_options;
const char *given_output(void);

/* --step and --warmup, for what calls input_steps(). False with a usage error. */
extern const struct option_set step_options;
bool step_options_check(GError **error);
const char *given_step(void);
int64_t given_warmup(void);

/* --whole-run, for what calls input_judged_periods(). */
extern const struct option_set verdict_options;
bool given_whole_run(void);

/* --user-code, for what calls input_attribution(). */
extern const struct option_set user_code_options;
char *const *given_user_code(void);

/* What host samples say of start-up and of slower steps, for the commands that show it. */
#pragma once

#include "analysis/host/profile.h"
#include "cli/input.h"
#include "output/sheet.h"

/* The mean of a process's steps after warm-up, or of the typical ones alone. */
struct host_profile *host_profile_of_steps(struct input *input, size_t process, bool only_typical);

/* Where a process's first `startup_ns` went: "3.1 s before the first CUDA call, 1.2 s compilation".
 * For g_free(); NULL if it has no samples. */
char *host_text_of_startup(struct input *input, size_t process, int64_t startup_ns);

/* "sleeping at train.py:88 in train", for g_free(); NULL for a row of zeros. */
char *host_text_of_sample(const struct run *run, struct attribution *attribution,
                          const struct sample_row *sample);

/* A sentence that begins with `subject`, or in JSON "host_cause", which is null if `share` is 0. */
void host_text_write_excess(struct document *document, const char *subject,
                            const struct host_share *share);

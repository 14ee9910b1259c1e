/* The patterns of --step and --capture-range. */
#pragma once

#include <stdbool.h>

/* A pattern matches a whole name, apart from a counter at its end: "step" matches "step" and
 * "step 12", but not "optimizer step". `*` stands for any text, `?` for any byte and `{n}` for a
 * number. "NAME@DOMAIN" matches only in that NVTX domain. `domain` is "" for the default one. */
bool trigger_matches(const char *pattern, const char *name, const char *domain);

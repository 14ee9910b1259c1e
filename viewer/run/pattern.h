/* What users write to pick names: a part of the name, or a shell glob for all of it. */
#pragma once

#include <stdbool.h>

/* A number in the pattern matches only a whole number: "step 1" is not in "step 12". */
bool pattern_matches_range(const char *pattern, const char *name);

/* `name` is demangled. A glob may also cover just its base name, with or without namespaces. */
bool pattern_matches_kernel(const char *pattern, const char *name);

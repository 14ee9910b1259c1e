/* Exact arithmetic on JSON numbers. A double cannot hold today's date in nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sets `value` to the number in `text` times 10^`scale`, rounded half away from zero. False, with
 * `value` unchanged, if the text is not a number or the result does not fit. */
bool decimal_parse(const char *text, size_t length, int scale, int64_t *value);

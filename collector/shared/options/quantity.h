/* Numbers with units, read the same in every locale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads up to 15 digits. Returns what follows them, or NULL if there are none or more. */
const char *quantity_scan_integer(const char *text, int64_t *value);

/* "1.5s", "500ms", "5m", "2h" to nanoseconds, up to 2^61; with `bare_seconds`, "30" too. */
bool quantity_parse_time(const char *text, bool bare_seconds, int64_t *ns);

/* "200MB", "1.5GiB" to bytes. */
bool quantity_parse_size(const char *text, int64_t *bytes);

/* The manual: every command, option, report and variable, from the tables that define them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Prints it as "man" or "markdown". Any other format sets a usage error. */
bool manual_print(const char *format, GError **error);

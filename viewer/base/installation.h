/* Where the rest of cutrace is, relative to this executable. */
#pragma once

#include <glib.h>

/* The absolute path of libtrace.so, for g_free(). */
char *installation_library(GError **error);

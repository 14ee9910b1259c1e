/* What a recording left, and the one line that says so. */
#pragma once

#include <glib.h>

#include "options/options.h"

struct outcome {
    GHashTable *earlier_traces;
    int listener; /* see options/record_socket.h */
};

/* Call before the program starts. Sets a variable for it. */
void outcome_begin(struct outcome *outcome, const struct options *options);
void outcome_clear(struct outcome *outcome);

/* Waits for the collectors, and prints the line. Returns whether there is a trace. */
bool outcome_report(struct outcome *outcome, const struct options *options, const char *program);

/* The sentences of `cutrace hang`. For hang_print.c. Texts that are not const are for g_free(). */
#pragma once

#include "commands/hang/hang_print.h"

struct hang_writer {
    struct document *document;
    const struct run *run;
    const struct hang *hang;
    struct attribution *attribution;
};

/* "train.py:42 in step", or NULL. */
const char *hang_line_of(const struct hang_writer *writer, const struct call_row *call);

/* "ranks 0-1, 3" */
char *hang_name_group(const struct hang_group *group);

/* "in cudaStreamSynchronize for 12.0 s at train.py:42 in step" */
char *hang_describe_place(const struct hang_writer *writer, const struct hang_group *group);

char *hang_verdict(const struct hang_writer *writer);

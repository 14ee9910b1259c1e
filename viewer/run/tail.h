/* Opens a growing run again and again, at a cost that does not grow with it. */
#pragma once

#include "run/run.h"

struct tail;

/* It will keep at least the last `period_ns` of each file. */
struct tail *tail_new(int64_t period_ns);
void tail_free(struct tail *tail);
typedef struct tail Tail;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tail, tail_free)

/* As run_open(), but older events may be absent, without a warning. The first time, it lists every
 * block; after that it reads only what is new, and the names that the recent events use. */
struct run *tail_open_run(struct tail *tail, char *const *paths, const struct selection *selection,
                          GError **error);

/* For locate.c, in place of trace_file_open(). NULL without an error if the file is too old. */
struct trace_file *tail_open_file(struct tail *tail, const char *path, GError **error);

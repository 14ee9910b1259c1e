/* A stored scope as the ranges and operators that people are shown. For attribution.c. */
#pragma once

#include "analysis/attribution/attribution.h"

struct scope_reader;

struct scope_reader *scope_reader_new(const struct run *run);
void scope_reader_free(struct scope_reader *reader);

/* The run's own text of an operator's name, if emit_nvtx gave it too; otherwise `name`. */
const char *scope_operator_name(const struct scope_reader *reader, const char *name);

/* Appends the ranges that are not operators, as struct shown_frame, outermost first. */
void scope_append_ranges(struct scope_reader *reader, scope_id scope, GArray *frames);

/* Puts the operators among `frames[start...]`, which are the same site's code: each below the
 * Python frames that called it. One that the native frames have already named is not repeated. */
void scope_insert_operators(struct scope_reader *reader, scope_id scope, GArray *frames,
                            guint start);

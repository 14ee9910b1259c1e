/* A stored stack as the frames that people are shown. For attribution.c. */
#pragma once

#include "analysis/attribution/scope.h"

struct stack_reader;

struct stack_reader *stack_reader_new(const struct run *run, const struct scope_reader *scopes,
                                      char *const *user_code);
void stack_reader_free(struct stack_reader *reader);

/* Appends struct shown_frame, outermost first, with the operators that the frames name.
 * `kernel` may be NULL. */
void stack_reader_append(struct stack_reader *reader, stack_id stack, const char *kernel,
                         GArray *frames);

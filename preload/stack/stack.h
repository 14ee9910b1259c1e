/* Gives a call its stack: a slot that the collector knows, defined now if it is new. */
#pragma once

#include <stddef.h>

#include "channel/records.h"

struct thread;

/* Loads what unwinding needs. Takes the loader's lock, so hold none of ours. */
void stack_prepare(void);

/* `frame` is __builtin_frame_address(0) of a function on the stack, whose caller is the innermost
 * frame to be recorded. Leaves 0 in what cannot be had. */
void stack_capture(struct thread *thread, const void *frame, struct origin *origin);

/* The slot of the stack with this hash, or 0. */
uint16_t stack_find(struct thread *thread, uint64_t hash);

/* Sends frame slots, outermost first, as the stack with this hash, and returns its slot, or 0.
 * Never evicts `keep`. */
uint16_t stack_define(struct thread *thread, uint64_t hash, const uint16_t *frames, size_t depth,
                      uint16_t keep);

/* Gives a call its stack: a slot that the collector knows, defined now if it is new. */
#pragma once

#include "channel/records.h"

struct python_stack;
struct thread;

/* Loads what unwinding needs. Takes the loader's lock, so hold none of ours. */
void stack_prepare(void);

/* `frame` is __builtin_frame_address(0) of a function on the stack, whose caller is the innermost
 * frame to be recorded. Leaves 0 in what cannot be had. */
void stack_capture(struct thread *thread, const void *frame, struct origin *origin);

/* The same at a fraction of the cost, for events that are more frequent than calls: native frames
 * are taken only where neither Python nor an autograd node says where the thread is. Not for signal
 * handlers. */
void stack_capture_lines(struct thread *thread, const void *frame, struct origin *origin);
uint16_t stack_capture_own_lines(struct thread *thread, const void *frame);

/* The slot of Python frames that were read from another thread, or 0. Never evicts `keep`. */
uint16_t stack_of_other_thread(struct thread *thread, const struct python_stack *stack,
                               uint16_t keep);

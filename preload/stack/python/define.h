/* Tells the collector of Python frames. */
#pragma once

#include "code.h"

enum {
    PYTHON_FRAME_SLOTS = 1 << 13
};

struct python_definitions {
    size_t count;
    uint64_t ids[PYTHON_FRAME_SLOTS]; /* open-addressed; an index gives a frame slot */
    char name[PYTHON_TEXT_SIZE], file[PYTHON_TEXT_SIZE]; /* anyone's scratch */
};

/* Call before the frames of each stack. Slots given out earlier may then be reused. */
void python_begin_stack(struct thread *thread);

/* The slot of one of the stack's frames, defined now if it is new. 0 if it cannot be. */
uint16_t python_frame_slot(struct thread *thread, const struct python_stack *stack, size_t index);

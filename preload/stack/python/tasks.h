/* What the kernel and libc know of this process's other threads, any of which may end meanwhile. */
#pragma once

#include <stdint.h>

struct thread;
struct word_watch;

enum task_activity {
    TASK_RUNNING,
    TASK_BLOCKED, /* on a futex, with no timeout, and not for one of Python's own locks */
    TASK_OTHER,
};

/* The kernel's id for a pthread_t, or 0. `watch` may be NULL. */
int32_t task_id(const struct thread *self, uintptr_t pthread, struct word_watch *watch);

enum task_activity task_activity(struct thread *self, int32_t id);

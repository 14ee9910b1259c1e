#include "python.h"

uint64_t python_walk(struct thread *thread)
{
    (void)thread;
    return 0;
}

bool python_entered(struct thread *thread, const char *function, bool *inside)
{
    (void)thread;
    (void)function;
    return *inside = false;
}

bool python_lives_in(uintptr_t start, uintptr_t end)
{
    (void)start;
    (void)end;
    return false;
}

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Waits until another thread of this process sleeps in the kernel. */
static inline void await_sleeping(long thread)
{
    char path[64], state = 0;

    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    for (; state != 'S'; usleep(1000)) {
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*[^)]) %c", &state) != 1)
            abort();
        fclose(file);
    }
}

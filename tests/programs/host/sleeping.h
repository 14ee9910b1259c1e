#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Waits until another thread of this process sleeps in the kernel. */
static inline void await_sleeping(long thread)
{
    char path[64], line[128], state = 0;

    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread);
    for (; state != 'S'; usleep(1000)) {
        FILE *file = fopen(path, "r");
        if (!file || !fgets(line, sizeof line, file))
            abort();
        state = strrchr(line, ')')[2]; /* the thread's name may have brackets too */
        fclose(file);
    }
}

#include "tasks.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "memory.h"
#include "thread.h"
#include "watch.h"

/* Python's thread states lack the id in 3.10, and keep a stale one after some forks. libc has it in
 * what a pthread_t points to, and our own shows where. 0 if it does not. */
static size_t id_offset(const struct thread *self)
{
    static _Atomic size_t known;
    int32_t id;

    for (size_t at = sizeof(void *); !known && at < 1024; at += sizeof(void *))
        if (peek((uintptr_t)pthread_self() + at, &id, sizeof id) && id == self->id)
            known = at;
    return known;
}

int32_t task_id(const struct thread *self, uintptr_t pthread, struct word_watch *watch)
{
    size_t offset = id_offset(self);
    uintptr_t word;

    return offset && watch_read(watch, pthread + offset, &word) ? int_at((char *)&word, 0) : 0;
}

/* By bare system calls, which are not cancellation points. */
static void read_system_call(int32_t id, char *text, size_t size)
{
    snprintf(text, size, "/proc/self/task/%d/syscall", id);

    long fd = syscall(SYS_openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, size - 1);

    if (fd >= 0)
        syscall(SYS_close, fd);
    text[length > 0 ? length : 0] = '\0';
}

enum task_activity task_activity(struct thread *self, int32_t id)
{
    enum {
        NUMBER,
        OPERATION = 2,
        TIMEOUT = 4,
        STACK_POINTER = 7,
        PROGRAM_COUNTER,
        FIELDS
    };
    uintptr_t fields[FIELDS];
    char text[256], *at = text;

    read_system_call(id, text, sizeof text);
    if (strncmp(text, "running", strlen("running")) == 0)
        return TASK_RUNNING;
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 0);

    int operation = (int)fields[OPERATION] & FUTEX_CMD_MASK;
    if (fields[NUMBER] != SYS_futex || fields[TIMEOUT] ||
        (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET))
        return TASK_OTHER;
    return native_caller_traits(self, fields[PROGRAM_COUNTER], fields[STACK_POINTER]) &
                   FRAME_INTERPRETER
               ? TASK_OTHER
               : TASK_BLOCKED;
}

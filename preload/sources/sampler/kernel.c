#include "kernel.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "channel/channel.h"
#include "compiler.h"

enum {
    CLOSE_IN_OWN_TABLE = 2,
};

static bool has_own_descriptors;

static bool unshare_and_close(void)
{
    DIR *listing = unshare(CLONE_FILES) == 0 ? opendir("/proc/thread-self/fd") : NULL;

    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        long fd = strtol(entry->d_name, NULL, 10);
        if (fd != dirfd(listing))
            syscall(SYS_close, fd);
    }
    closedir(listing);
    return true;
}

/* Docker's default profile refuses unshare(), and older kernels lack close_range(). */
bool kernel_prepare(void)
{
    has_own_descriptors =
        syscall(SYSTEM_CALL_CLOSE_RANGE, 0, ~0U, CLOSE_IN_OWN_TABLE) == 0 || unshare_and_close();
    return has_own_descriptors;
}

static int open_file(int32_t id, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/self/task/%d/%s", id, name);
    return has_own_descriptors ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY) : -1;
}

struct task task_open(int32_t id)
{
    return (struct task){id, open_file(id, "syscall"), open_file(id, "schedstat")};
}

void task_close(struct task *task)
{
    syscall(SYS_close, task->system_call_fd);
    syscall(SYS_close, task->schedule_fd);
    task->id = 0;
}

/* The clock that pthread_getcpuclockid() gives, which would read a thread that may be gone. */
int64_t task_cpu_time(const struct task *task)
{
    struct timespec time;

    if (clock_gettime((clockid_t)(~(uint32_t)task->id << 3 | 6), &time) != 0)
        return -1;
    return time.tv_sec * SECONDS + time.tv_nsec;
}

/* Fields that are no numbers, or are not there, are 0. Returns the first character, or 0. */
static char read_numbers(int fd, uint64_t *numbers, size_t count)
{
    char text[256], *at = text;
    long length = syscall(SYS_pread64, fd, text, sizeof text - 1, 0L);

    text[length > 0 ? length : 0] = '\0';
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoull(at, &at, 0);
    return text[0];
}

int64_t task_run_delay(const struct task *task)
{
    uint64_t numbers[2];

    return read_numbers(task->schedule_fd, numbers, 2) ? (int64_t)numbers[1] : -1;
}

/* `first` and `second` are the call's arguments: waiting on no descriptors is sleeping. */
static enum sampled_state state_in_call(int64_t number, uint64_t first, uint64_t second)
{
    switch (number) {
    case -1:
        return SAMPLED_PAGE_FAULT;
    case SYS_futex:
        return SAMPLED_LOCK;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return SAMPLED_SLEEP;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        return first ? SAMPLED_SOCKET : SAMPLED_SLEEP;
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        return second ? SAMPLED_SOCKET : SAMPLED_SLEEP;
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
    case SYS_connect:
    case SYS_accept:
    case SYS_accept4:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
        return SAMPLED_SOCKET;
#ifdef SYS_rename
    case SYS_rename:
    case SYS_unlink:
    case SYS_mkdir:
    case SYS_stat:
#endif
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_sendfile:
    case SYS_openat:
    case SYS_close:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_getdents64:
    case SYS_unlinkat:
    case SYS_renameat:
    case SYS_mkdirat:
    case SYS_ftruncate:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync:
    case SYS_msync:
    case SYS_flock:
    case SYS_fcntl:
        return SAMPLED_FILE;
    case SYS_wait4:
    case SYS_waitid:
        return SAMPLED_CHILD;
    default:
        return SAMPLED_BLOCKED;
    }
}

enum sampled_state task_state(const struct task *task, uintptr_t *futex)
{
    uint64_t call[3];
    char first = read_numbers(task->system_call_fd, call, 3);

    *futex = call[1];
    if (!first)
        return SAMPLED_NOTHING;
    return first == 'r' ? SAMPLED_RUNNING : state_in_call((int64_t)call[0], call[1], call[2]);
}

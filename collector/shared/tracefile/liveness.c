#include "liveness.h"

#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

enum lock_byte {
    COLLECTOR_BYTE,
    PROGRAM_BYTE
};

enum {
    NOTICE_US = 100 * 1000, /* for a collector to notice that its program has ended */
    FINISH_US = 30 * 1000 * 1000,
    POLL_US = 2000,
};

static struct flock lock_on(enum lock_byte byte, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

/* Where the file system has no locks, a live trace merely reads as cut short. */
static void set_lock(int fd, enum lock_byte byte, short type)
{
    struct flock lock = lock_on(byte, type);
    fcntl(fd, F_OFD_SETLK, &lock);
}

static bool is_locked(int fd, enum lock_byte byte)
{
    struct flock lock = lock_on(byte, F_RDLCK);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void trace_mark_live(int fd)
{
    set_lock(fd, PROGRAM_BYTE, F_WRLCK);
    set_lock(fd, COLLECTOR_BYTE, F_WRLCK);
}

void trace_mark_program_ended(int fd)
{
    set_lock(fd, PROGRAM_BYTE, F_UNLCK);
}

bool trace_is_being_written(int fd)
{
    return is_locked(fd, COLLECTOR_BYTE);
}

void trace_await_collectors(char *const *paths)
{
    gint64 start = g_get_monotonic_time();

    for (; *paths; paths++) {
        int fd = open(*paths, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            continue;
        while (is_locked(fd, COLLECTOR_BYTE) &&
               g_get_monotonic_time() - start <
                   (is_locked(fd, PROGRAM_BYTE) ? NOTICE_US : FINISH_US))
            g_usleep(POLL_US);
        close(fd);
    }
}

#include "discard_memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "compiler.h"

enum {
    MARGIN_BYTES = 1 << 16 /* a multiple of any page size */
};

/* The fields of a line of /proc/self/maps, up to the file's name. */
enum field {
    START,
    END,
    PERMISSIONS,
    OFFSET,
    DEVICE,
    INODE,
    FIELDS
};

/* Mappings merge with their neighbours, so what must be kept may be inside a huge one. */
static void discard_around(uintptr_t start, uintptr_t end, const uintptr_t *kept, size_t count)
{
    if (start >= end)
        return;
    if (!count) {
        syscall(SYS_madvise, start, end - start, MADV_DONTNEED);
        return;
    }

    uintptr_t below = (*kept & -(uintptr_t)MARGIN_BYTES) - MARGIN_BYTES;
    uintptr_t above = below + 3 * MARGIN_BYTES;
    discard_around(start, below < end ? below : end, kept + 1, count - 1);
    discard_around(above > start ? above : start, end, kept + 1, count - 1);
}

/* By hand, since stdio and the locale live in what is being discarded, as would a sanitizer's
 * stand-in for the stack. */
__attribute__((no_sanitize_address)) void discard_anonymous_memory(void)
{
    /* The stack protector's value is in the thread's descriptor. */
    const uintptr_t kept[] = {(uintptr_t)__builtin_frame_address(0), (uintptr_t)pthread_self()};
    long maps = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY), size;
    uintptr_t line[FIELDS] = {0};
    enum field field = START;
    char text[4096];

    while ((size = syscall(SYS_read, maps, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + size; at++) {
            if (*at == '\n') {
                if (!line[INODE])
                    discard_around(line[START], line[END], kept, COUNT_OF(kept));
                line[START] = line[END] = line[INODE] = 0;
                field = START;
            } else if (field < FIELDS && *at == (field == START ? '-' : ' ')) {
                field++;
            } else if (field < FIELDS) {
                line[field] = 16 * line[field] + (*at < 'a' ? *at - '0' : *at - 'a' + 10);
            }
        }
    }
    syscall(SYS_close, maps);
}

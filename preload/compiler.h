#pragma once

/* Linux 5.9, on every architecture. The packages are built with older headers. */
#define SYSTEM_CALL_CLOSE_RANGE 436

#define EXPORT __attribute__((visibility("default")))
/* For what runs at every launch. The linker puts it all on a few pages, which matters because the
 * program runs far more code between two launches than the TLB holds. */
#define HOT __attribute__((hot))
#define COLD __attribute__((cold, noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

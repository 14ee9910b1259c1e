#pragma once

/* Linux 5.9, on every architecture. The packages are built with older headers. */
#define SYSTEM_CALL_CLOSE_RANGE 436

#define EXPORT __attribute__((visibility("default")))
#define COLD __attribute__((cold, noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The recorder unwinds with the first of these that there is. */
#pragma once

#define BUNDLED_LIBUNWIND "libcutrace-unwind.so" /* beside libtrace.so */
#define SYSTEM_LIBUNWIND "libunwind.so.8"

#ifdef __aarch64__
#define USES_LIBUNWIND 0 /* it reads the unwind tables itself */
#else
#define USES_LIBUNWIND 1
#endif

/* The recorder unwinds with the first of these that there is. */
#pragma once

#define BUNDLED_LIBUNWIND "libcutrace-unwind.so" /* beside libtrace.so */
#define SYSTEM_LIBUNWIND "libunwind.so.8"

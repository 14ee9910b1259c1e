/* Numbers as people read and write them: printf("%s", human_duration(ns).text). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Its text lasts to the end of the statement, unless the struct is kept in a variable. */
struct human {
    char text[40];
};

struct human human_count(int64_t count);          /* "1,234,567" */
struct human human_duration(double nanoseconds);  /* "412 ns", "15.1 ms", "2m 05s" */
struct human human_time(int64_t nanoseconds);     /* "12.000345678 s", for a point in the run */
struct human human_bytes(double bytes);           /* "244 MB", in powers of 1,000 */
struct human human_rate(double bytes_per_second); /* "12.3 GB/s" */
struct human human_percent(double percent);       /* "42.1%", "<0.1%" */

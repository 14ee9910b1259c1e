/* Pieces of comparators. Chain them with ?:, and swap the arguments for the largest first. */
#pragma once

#include <stdint.h>

static inline int compare_int64(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* For qsort() of an array of int64_t. */
static inline int compare_int64_items(const void *left, const void *right)
{
    return compare_int64(*(const int64_t *)left, *(const int64_t *)right);
}

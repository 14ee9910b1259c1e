/* For hash tables whose keys are 64-bit numbers. GLib's own functions look only at the low half,
 * in which aligned addresses and CUPTI's ids of graph nodes hardly differ. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The key is the number itself, as from GSIZE_TO_POINTER(). */
static inline guint wide_hash(const void *key)
{
    uint64_t number = (uintptr_t)key;
    return (number ^ number >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* The key points to the number. */
static inline guint wide_hash_at(const void *key)
{
    return wide_hash((const void *)*(const uint64_t *)key);
}

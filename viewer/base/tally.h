/* Sums by key, for the workers of a scan. Past a cap, new keys share one "(other)" row. A key
 * either has a row that holds all of its events or has none, so every row and every total is exact.
 *
 *     struct tally *kernels = tally_new(&tally_of_stats, TALLY_CAP, run->workers);
 *     stats_add(tally_at(kernels, batch->worker, TALLY_KEY(name, work->device)), work->duration);
 *     ...
 *     size_t count = tally_finish(kernels);
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Up to four ids, numbers, or texts whose addresses identify them, such as those of names.h. */
struct tally_key {
    union {
        int64_t number;
        const char *text;
    } part[4];
};

#define TALLY_KEY(...) TALLY_KEY_OF(__VA_ARGS__, 0, 0, 0, 0)
#define TALLY_KEY_OF(a, b, c, d, ...) \
    (&(const struct tally_key){{{(int64_t)(a)}, {(int64_t)(b)}, {(int64_t)(c)}, {(int64_t)(d)}}})

/* What is kept for each key. It starts as zeros. */
struct tally_type {
    size_t size;
    void (*merge)(void *into, const void *from); /* NULL adds them up as int64_t fields */
    void (*clear)(void *value);                  /* may be NULL */
};

extern const struct tally_type tally_of_stats; /* struct stats */

enum {
    TALLY_CAP = 100000
};

struct tally;

/* Outside a scan, `workers` is 1 and the worker is 0. */
struct tally *tally_new(const struct tally_type *type, size_t cap, unsigned workers);
void tally_free(struct tally *tally);
typedef struct tally Tally;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

/* The value to add to, valid until that worker next calls this. */
void *tally_at(struct tally *tally, unsigned worker, const struct tally_key *key);

/* Merges the workers' sums, and returns the number of rows. They are in no fixed order. */
size_t tally_finish(struct tally *tally);

/* After that. The key is NULL for the "(other)" row, which is the last if there is one. */
const struct tally_key *tally_key(const struct tally *tally, size_t row);
void *tally_value(const struct tally *tally, size_t row);
void *tally_find(const struct tally *tally,
                 const struct tally_key *key); /* NULL if it has no row */

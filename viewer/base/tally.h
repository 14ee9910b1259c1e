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

/* From here to tally_new() is for the lookup, which is most of a scan's work and so is inlined. */

/* Rows in order of arrival, each a key and then its value, and an open-addressed index of them. */
struct tally_shard {
    char *rows;
    uint32_t *index;    /* the offset of a row's value, or 0 */
    size_t mask, shift; /* of the index: a hash's top bits are its place there */
    size_t stride, count;
    void *other;
    char keep_off_the_next_cache_line[72];
};

struct tally {
    struct tally_type type;
    size_t cap;
    unsigned workers;
    GMutex lock;
    int full;                    /* once set, `admitted` no longer changes and needs no lock */
    struct tally_shard admitted; /* the keys that have rows; it has no values */
    struct tally_shard shards[];
};

#define TALLY_INLINE static inline __attribute__((always_inline))

/* The key's slot in the index, or the free one where it belongs. */
TALLY_INLINE uint32_t *tally_slot(const struct tally_shard *shard, struct tally_key key)
{
    /* The parts are multiplied side by side, and those that are always 0 cost nothing. */
    uint64_t sum = key.part[0].number * UINT64_C(0x9e3779b97f4a7c15) +
                   key.part[1].number * UINT64_C(0xc2b2ae3d27d4eb4f) +
                   key.part[2].number * UINT64_C(0xff51afd7ed558ccd) +
                   key.part[3].number * UINT64_C(0xd6e8feb86659fd93);

    for (size_t place = sum >> shard->shift;; place = (place + 1) & shard->mask) {
        uint32_t *slot = &shard->index[place];
        if (G_UNLIKELY(!*slot))
            return slot;

        const struct tally_key *held = (const struct tally_key *)(shard->rows + *slot) - 1;
        if (G_LIKELY(held->part[0].number == key.part[0].number &&
                     held->part[1].number == key.part[1].number &&
                     held->part[2].number == key.part[2].number &&
                     held->part[3].number == key.part[3].number))
            return slot;
    }
}

void *tally_add_row(struct tally *tally, unsigned worker, int64_t a, int64_t b, int64_t c,
                    int64_t d);

/* Outside a scan, `workers` is 1 and the worker is 0. */
struct tally *tally_new(const struct tally_type *type, size_t cap, unsigned workers);
void tally_free(struct tally *tally);
typedef struct tally Tally;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

/* The value to add to, valid until that worker next calls this. */
TALLY_INLINE void *tally_at(struct tally *tally, unsigned worker, const struct tally_key *key)
{
    const struct tally_shard *shard = &tally->shards[worker];
    size_t offset = *tally_slot(shard, *key);

    return G_LIKELY(offset) ? shard->rows + offset
                            : tally_add_row(tally, worker, key->part[0].number, key->part[1].number,
                                            key->part[2].number, key->part[3].number);
}

/* Merges the workers' sums, and returns the number of rows. They are in no fixed order. */
size_t tally_finish(struct tally *tally);

/* After that. The key is NULL for the "(other)" row, which is the last if there is one. */
const struct tally_key *tally_key(const struct tally *tally, size_t row);
void *tally_value(const struct tally *tally, size_t row);

/* NULL if it has no row. */
TALLY_INLINE void *tally_find(const struct tally *tally, const struct tally_key *key)
{
    size_t offset = *tally_slot(tally->shards, *key);

    return offset ? tally->shards->rows + offset : NULL;
}

/* Adds the rows of `from`, a finished tally of the same type, as worker 0. */
void tally_absorb(struct tally *tally, const struct tally *from);

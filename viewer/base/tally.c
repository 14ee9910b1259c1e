#include "base/tally.h"

#include <string.h>

#include "base/stats.h"

/* Rows in order of arrival, and an open-addressed index that holds their numbers plus one. */
struct shard {
    struct tally_key *keys;
    char *values;
    uint32_t *index;
    size_t count, capacity;
    void *other;
    char keep_off_the_next_cache_line[64];
};

struct tally {
    struct tally_type type;
    size_t cap;
    unsigned workers;
    GMutex lock;
    int full;              /* once set, `admitted` no longer changes and needs no lock */
    struct shard admitted; /* the keys that have rows; it has no values */
    struct shard shards[];
};

static void merge_stats(void *into, const void *from)
{
    stats_merge(into, from);
}

static void clear_stats(void *value)
{
    stats_clear(value);
}

const struct tally_type tally_of_stats = {sizeof(struct stats), merge_stats, clear_stats};

enum {
    SLOTS_PER_ROW = 4 /* a second probe is a mispredicted branch */
};

/* This is most of a scan's work, so the parts are multiplied side by side and not in a chain. */
static inline size_t hash_of(const struct tally_key *key)
{
    uint64_t sum = key->part[0].number * UINT64_C(0x9e3779b97f4a7c15) +
                   key->part[1].number * UINT64_C(0xc2b2ae3d27d4eb4f) +
                   key->part[2].number * UINT64_C(0xff51afd7ed558ccd) +
                   key->part[3].number * UINT64_C(0xd6e8feb86659fd93);

    return (sum ^ sum >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

static inline bool are_equal(const struct tally_key *a, const struct tally_key *b)
{
    return a->part[0].number == b->part[0].number && a->part[1].number == b->part[1].number &&
           a->part[2].number == b->part[2].number && a->part[3].number == b->part[3].number;
}

/* The key's slot in the index, or the free one where it belongs. */
static inline uint32_t *slot_of(const struct shard *shard, const struct tally_key *key)
{
    size_t mask = SLOTS_PER_ROW * shard->capacity - 1;

    for (size_t slot = hash_of(key) & mask;; slot = (slot + 1) & mask) {
        uint32_t row = shard->index[slot];
        if (!row || are_equal(&shard->keys[row - 1], key))
            return &shard->index[slot];
    }
}

static void shard_grow(struct shard *shard, size_t value_size)
{
    shard->capacity = MAX(2 * shard->capacity, 16);
    shard->keys = g_renew(struct tally_key, shard->keys, shard->capacity);
    shard->values = g_realloc_n(shard->values, shard->capacity, value_size);
    g_free(shard->index);
    shard->index = g_new0(uint32_t, SLOTS_PER_ROW * shard->capacity);
    for (size_t row = 0; row < shard->count; row++)
        *slot_of(shard, &shard->keys[row]) = row + 1;
}

static size_t shard_add(struct shard *shard, const struct tally_key *key, size_t value_size)
{
    if (shard->count == shard->capacity)
        shard_grow(shard, value_size);
    shard->keys[shard->count] = *key;
    *slot_of(shard, key) = shard->count + 1;
    return shard->count++;
}

static void shard_clear(struct shard *shard, const struct tally_type *type)
{
    for (size_t row = 0; type->clear && row < shard->count; row++)
        type->clear(shard->values + row * type->size);
    if (type->clear && shard->other)
        type->clear(shard->other);
    g_free(shard->keys);
    g_free(shard->values);
    g_free(shard->index);
    g_free(shard->other);
    *shard = (struct shard){0};
}

struct tally *tally_new(const struct tally_type *type, size_t cap, unsigned workers)
{
    struct tally *tally = g_malloc0(sizeof *tally + workers * sizeof *tally->shards);

    tally->type = *type;
    tally->cap = cap;
    tally->workers = workers;
    g_mutex_init(&tally->lock);
    shard_grow(&tally->admitted, 0);
    for (unsigned i = 0; i < workers; i++)
        shard_grow(&tally->shards[i], type->size);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    for (unsigned i = 0; i < tally->workers; i++)
        shard_clear(&tally->shards[i], &tally->type);
    shard_clear(&tally->admitted, &(struct tally_type){0});
    g_mutex_clear(&tally->lock);
    g_free(tally);
}

static bool admit(struct tally *tally, const struct tally_key *key)
{
    if (g_atomic_int_get(&tally->full))
        return *slot_of(&tally->admitted, key);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tally->lock);
    if (*slot_of(&tally->admitted, key))
        return true;
    if (tally->admitted.count == tally->cap) {
        g_atomic_int_set(&tally->full, true);
        return false;
    }
    shard_add(&tally->admitted, key, 0);
    return true;
}

static void *other_row(const struct tally *tally, struct shard *shard)
{
    if (!shard->other)
        shard->other = g_malloc0(tally->type.size);
    return shard->other;
}

__attribute__((noinline)) static void *add_row(struct tally *tally, struct shard *shard,
                                               const struct tally_key *key)
{
    size_t size = tally->type.size;

    if (!admit(tally, key))
        return other_row(tally, shard);

    size_t row = shard_add(shard, key, size);
    return memset(shard->values + row * size, 0, size);
}

void *tally_at(struct tally *tally, unsigned worker, const struct tally_key *key)
{
    struct shard *shard = &tally->shards[worker];
    size_t row = *slot_of(shard, key);

    return G_LIKELY(row) ? shard->values + (row - 1) * tally->type.size
                         : add_row(tally, shard, key);
}

static void merge_value(const struct tally_type *type, void *into, const void *from)
{
    if (type->merge)
        type->merge(into, from);
    else
        add_fields_saturating(into, from, type->size);
}

size_t tally_finish(struct tally *tally)
{
    for (; tally->workers > 1; tally->workers--) {
        struct shard *shard = &tally->shards[tally->workers - 1];

        for (size_t row = 0; row < shard->count; row++)
            merge_value(&tally->type, tally_at(tally, 0, &shard->keys[row]),
                        shard->values + row * tally->type.size);
        if (shard->other)
            merge_value(&tally->type, other_row(tally, tally->shards), shard->other);
        shard_clear(shard, &tally->type);
    }
    return tally->shards->count + (tally->shards->other != NULL);
}

const struct tally_key *tally_key(const struct tally *tally, size_t row)
{
    return row < tally->shards->count ? &tally->shards->keys[row] : NULL;
}

void *tally_value(const struct tally *tally, size_t row)
{
    const struct shard *shard = tally->shards;

    return row < shard->count ? shard->values + row * tally->type.size : shard->other;
}

void *tally_find(const struct tally *tally, const struct tally_key *key)
{
    size_t row = *slot_of(tally->shards, key);

    return row ? tally_value(tally, row - 1) : NULL;
}

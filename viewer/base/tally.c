#include "base/tally.h"

#include <string.h>

#include "base/stats.h"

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

static struct tally_key *key_in(const struct tally_shard *shard, size_t row)
{
    return (struct tally_key *)(shard->rows + row * shard->stride);
}

static void *value_in(const struct tally_shard *shard, size_t row)
{
    return key_in(shard, row) + 1;
}

static void index_row(struct tally_shard *shard, size_t row)
{
    *tally_slot(shard, *key_in(shard, row)) =
        (uint32_t)((char *)value_in(shard, row) - shard->rows);
}

static size_t capacity_of(const struct tally_shard *shard)
{
    return (shard->mask + 1) / SLOTS_PER_ROW;
}

static void shard_grow(struct tally_shard *shard)
{
    size_t capacity = MAX(2 * capacity_of(shard), 16);

    shard->mask = SLOTS_PER_ROW * capacity - 1;
    shard->shift = __builtin_clzll(shard->mask);
    shard->rows = g_realloc_n(shard->rows, capacity, shard->stride);
    g_free(shard->index);
    shard->index = g_new0(uint32_t, shard->mask + 1);
    for (size_t row = 0; row < shard->count; row++)
        index_row(shard, row);
}

static void shard_init(struct tally_shard *shard, size_t value_size)
{
    size_t alignment = _Alignof(max_align_t);

    shard->stride = (sizeof(struct tally_key) + value_size + alignment - 1) / alignment * alignment;
    shard_grow(shard);
}

static void *shard_add(struct tally_shard *shard, const struct tally_key *key)
{
    if (shard->count == capacity_of(shard))
        shard_grow(shard);
    memset(key_in(shard, shard->count), 0, shard->stride);
    *key_in(shard, shard->count) = *key;
    index_row(shard, shard->count);
    return value_in(shard, shard->count++);
}

static void shard_clear(struct tally_shard *shard, void (*clear)(void *value))
{
    for (size_t row = 0; clear && row < shard->count; row++)
        clear(value_in(shard, row));
    if (clear && shard->other)
        clear(shard->other);
    g_free(shard->rows);
    g_free(shard->index);
    g_free(shard->other);
    *shard = (struct tally_shard){0};
}

struct tally *tally_new(const struct tally_type *type, size_t cap, unsigned workers)
{
    struct tally *tally = g_malloc0(sizeof *tally + workers * sizeof *tally->shards);

    tally->type = *type;
    tally->workers = workers;
    g_mutex_init(&tally->lock);
    shard_init(&tally->admitted, 0);
    for (unsigned i = 0; i < workers; i++)
        shard_init(&tally->shards[i], type->size);
    tally->cap = MIN(cap, UINT32_MAX / tally->shards->stride);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    for (unsigned i = 0; i < tally->workers; i++)
        shard_clear(&tally->shards[i], tally->type.clear);
    shard_clear(&tally->admitted, NULL);
    g_mutex_clear(&tally->lock);
    g_free(tally);
}

static bool admit(struct tally *tally, const struct tally_key *key)
{
    if (g_atomic_int_get(&tally->full))
        return *tally_slot(&tally->admitted, *key);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&tally->lock);
    if (*tally_slot(&tally->admitted, *key))
        return true;
    if (tally->admitted.count == tally->cap) {
        g_atomic_int_set(&tally->full, true);
        return false;
    }
    shard_add(&tally->admitted, key);
    return true;
}

static void *other_row(const struct tally *tally, struct tally_shard *shard)
{
    if (!shard->other)
        shard->other = g_malloc0(tally->type.size);
    return shard->other;
}

/* The key comes in parts, so that a caller need not lay it out in memory for this rare case. */
void *tally_add_row(struct tally *tally, unsigned worker, int64_t a, int64_t b, int64_t c,
                    int64_t d)
{
    struct tally_shard *shard = &tally->shards[worker];
    const struct tally_key *key = TALLY_KEY(a, b, c, d);

    return admit(tally, key) ? shard_add(shard, key) : other_row(tally, shard);
}

static void merge_value(const struct tally_type *type, void *into, const void *from)
{
    if (type->merge)
        type->merge(into, from);
    else
        add_fields_saturating(into, from, type->size);
}

static void merge_shard(struct tally *tally, const struct tally_shard *shard)
{
    for (size_t row = 0; row < shard->count; row++)
        merge_value(&tally->type, tally_at(tally, 0, key_in(shard, row)), value_in(shard, row));
    if (shard->other)
        merge_value(&tally->type, other_row(tally, tally->shards), shard->other);
}

size_t tally_finish(struct tally *tally)
{
    for (; tally->workers > 1; tally->workers--) {
        merge_shard(tally, &tally->shards[tally->workers - 1]);
        shard_clear(&tally->shards[tally->workers - 1], tally->type.clear);
    }
    return tally->shards->count + (tally->shards->other != NULL);
}

void tally_absorb(struct tally *tally, const struct tally *from)
{
    merge_shard(tally, from->shards);
}

const struct tally_key *tally_key(const struct tally *tally, size_t row)
{
    return row < tally->shards->count ? key_in(tally->shards, row) : NULL;
}

void *tally_value(const struct tally *tally, size_t row)
{
    return row < tally->shards->count ? value_in(tally->shards, row) : tally->shards->other;
}

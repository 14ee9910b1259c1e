#include "text_pool.h"

#include <string.h>

enum {
    SHORT_TEXT = 128,
    LONG_TEXT_BYTES = 24 << 20
};

struct text_pool {
    struct facts *facts;
    GHashTable *texts; /* a set of their `bytes` */
    uint64_t last_serial;
    size_t long_bytes;
};

static struct pooled_text *text_at(void *bytes)
{
    return (struct pooled_text *)((char *)bytes - offsetof(struct pooled_text, bytes));
}

static void text_free(void *bytes)
{
    g_free(text_at(bytes));
}

static size_t long_size(size_t length)
{
    return length > SHORT_TEXT ? length : 0;
}

struct text_pool *text_pool_new(struct facts *facts)
{
    struct text_pool *pool = g_new0(struct text_pool, 1);

    pool->facts = facts;
    pool->texts = g_hash_table_new_full(g_str_hash, g_str_equal, text_free, NULL);
    return pool;
}

void text_pool_free(struct text_pool *pool)
{
    g_hash_table_unref(pool->texts);
    g_free(pool);
}

struct pooled_text *text_pool_acquire(struct text_pool *pool, const char *bytes)
{
    void *known = g_hash_table_lookup(pool->texts, bytes);
    size_t length = strlen(bytes);

    if (known) {
        text_at(known)->users++;
        return text_at(known);
    }
    if (pool->long_bytes + long_size(length) > LONG_TEXT_BYTES) {
        g_autofree char *cut = g_strndup(bytes, SHORT_TEXT);
        facts_note(pool->facts, NOTE_LOSS,
                   "Over 24 MB of long names were in use at once, so some are cut to 128 bytes. "
                   "Give ranges shorter names.");
        return text_pool_acquire(pool, cut);
    }

    struct pooled_text *text = g_malloc(sizeof *text + length + 1);
    *text = (struct pooled_text){.serial = ++pool->last_serial, .users = 1};
    g_hash_table_add(pool->texts, memcpy(text->bytes, bytes, length + 1));
    pool->long_bytes += long_size(length);
    return text;
}

void text_pool_release(struct text_pool *pool, struct pooled_text *text)
{
    if (!text || --text->users)
        return;
    pool->long_bytes -= long_size(strlen(text->bytes));
    g_hash_table_remove(pool->texts, text->bytes);
}

void text_pool_forget_ids(struct text_pool *pool)
{
    GHashTableIter each;
    void *bytes;

    g_hash_table_iter_init(&each, pool->texts);
    while (g_hash_table_iter_next(&each, &bytes, NULL))
        text_at(bytes)->id = 0;
}

#include "modules.h"

#include <unistd.h>

#include "tracefile/wide_hash.h"

enum {
    MAX_KNOWN = 1024,
    MAX_OPEN = 128,
    DESCRIPTORS_PER_MODULE = 4, /* with its debug files, and some to spare for the trace */
};

struct module_cache {
    GHashTable *by_key;
    GQueue known, open; /* the most recently used first */
    guint max_open;
};

static void close_module(struct module *module)
{
    if (module->fd >= 0)
        close(module->fd);
    module->fd = -1;
    g_clear_pointer(&module->binary, binary_close);
    module->open.data = NULL;
}

static void module_free(void *data)
{
    struct module *module = data;

    close_module(module);
    g_hash_table_unref(module->frames);
    g_free(module->name);
    g_free(module->build_id);
    g_free(module->key);
    g_free(module);
}

static void frame_free(void *data)
{
    g_clear_pointer(&((struct module_frame *)data)->places, g_array_unref);
    g_free(data);
}

struct module_cache *module_cache_new(void)
{
    struct module_cache *cache = g_new0(struct module_cache, 1);
    long affordable = sysconf(_SC_OPEN_MAX) / DESCRIPTORS_PER_MODULE;

    cache->by_key = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, module_free);
    cache->max_open = CLAMP(affordable, 1, MAX_OPEN);
    return cache;
}

void module_cache_free(struct module_cache *cache)
{
    g_hash_table_unref(cache->by_key);
    g_free(cache);
}

/* The least recently used that the symbolizer is done with, or NULL. */
static struct module *oldest_unused(const GQueue *queue)
{
    for (const GList *link = queue->tail; link; link = link->prev)
        if (!((struct module *)link->data)->unanswered)
            return link->data;
    return NULL;
}

static void forget_oldest(struct module_cache *cache)
{
    struct module *module = oldest_unused(&cache->known);

    if (!module)
        return;
    if (module->open.data)
        g_queue_unlink(&cache->open, &module->open);
    g_queue_unlink(&cache->known, &module->known);
    g_hash_table_remove(cache->by_key, module->key);
}

static void move_to_front(GQueue *queue, GList *link)
{
    g_queue_unlink(queue, link);
    g_queue_push_head_link(queue, link);
}

struct module *module_cache_get(struct module_cache *cache, const char *name, const char *build_id)
{
    g_autofree char *key = g_strconcat(build_id, " ", name, NULL);
    struct module *module = g_hash_table_lookup(cache->by_key, key);

    if (module) {
        move_to_front(&cache->known, &module->known);
        return module;
    }
    if (cache->known.length >= MAX_KNOWN)
        forget_oldest(cache);
    module = g_new(struct module, 1);
    *module = (struct module){
        .name = g_strdup(name),
        .build_id = g_strdup(build_id),
        .frames = g_hash_table_new_full(wide_hash_at, g_int64_equal, NULL, frame_free),
        .fd = -1,
        .key = g_steal_pointer(&key),
        .known.data = module,
    };
    g_hash_table_insert(cache->by_key, module->key, module);
    g_queue_push_head_link(&cache->known, &module->known);
    return module;
}

bool module_cache_open(struct module_cache *cache, struct module *module, const char *path)
{
    if (module->open.data) {
        move_to_front(&cache->open, &module->open);
        return true;
    }
    if (module->unanswered)
        return false;
    if (cache->open.length >= cache->max_open) {
        struct module *oldest = oldest_unused(&cache->open);
        if (!oldest)
            return false;
        g_queue_unlink(&cache->open, &oldest->open);
        close_module(oldest);
    }
    module->fd = binary_open_file(path);
    module->open.data = module;
    g_queue_push_head_link(&cache->open, &module->open);
    return true;
}

struct module_frame *module_add_frame(struct module *module, int64_t offset)
{
    struct module_frame *frame = g_new(struct module_frame, 1);

    *frame = (struct module_frame){.offset = offset, .module = module};
    g_hash_table_insert(module->frames, &frame->offset, frame);
    return frame;
}

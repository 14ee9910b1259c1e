/* The libraries that stacks run through, and what has been looked up in them. A JIT compiler makes
 * them without end, so only those used last are kept, and fewer still are kept open. */
#pragma once

#include "binary.h"
#include "tracefile/schema.h"

struct module {
    char *name, *build_id;
    GHashTable *frames; /* struct module_frame, by offset */

    /* While a question about it is unanswered, it stays, and `fd` and `binary` are the
     * symbolizer's. */
    size_t unanswered;
    int fd;
    struct binary *binary;

    char *key;
    GList known, open; /* its links in the cache's queues; `open` has no data while it is closed */
};

struct module_frame {
    int64_t offset;
    struct module *module;
    enum symbol_source source; /* of `places`; 0 while there are none */
    GArray *places;
    uint64_t written_in; /* a segment's count */
};

struct module_cache *module_cache_new(void);
void module_cache_free(struct module_cache *cache);

/* Adds it if it is new. Valid until the next call, or while it has a question unanswered. */
struct module *module_cache_get(struct module_cache *cache, const char *name, const char *build_id);

/* Opens its file if there is one, unless that is open. False if this must wait for an answer. */
bool module_cache_open(struct module_cache *cache, struct module *module, const char *path);

struct module_frame *module_add_frame(struct module *module, int64_t offset);

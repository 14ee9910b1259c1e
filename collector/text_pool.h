/* The texts in the lanes' slots, kept once however many threads use them. They enter the catalog
 * only when used, and a range's only once its counters are off. */
#pragma once

#include "facts.h"

struct pooled_text {
    uint64_t serial; /* never 0, and never another text's */
    uint32_t users;
    uint32_t id; /* in the catalog; 0 until it is needed */
    char bytes[];
};

struct text_pool *text_pool_new(struct facts *facts);
void text_pool_free(struct text_pool *pool);

/* Once long texts have filled the pool, new ones are cut short, with a note. */
struct pooled_text *text_pool_acquire(struct text_pool *pool, const char *bytes);
void text_pool_release(struct text_pool *pool, struct pooled_text *text); /* which may be NULL */

/* The catalog is being replaced. */
void text_pool_forget_ids(struct text_pool *pool);

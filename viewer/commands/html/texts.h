/* The page's texts, each stored once and named by its index. Their length and total are bounded. */
#pragma once

#include "base/json.h"

struct page_texts *page_texts_new(void);
void page_texts_free(struct page_texts *texts);

/* 0 is the empty text, and stands for NULL too. */
int64_t page_text(struct page_texts *texts, const char *text);

/* The same for a kernel's or function's name, which also gets a short form. */
int64_t page_symbol(struct page_texts *texts, const char *name);

/* The keys "texts" and "short_texts", which is null where there is nothing shorter. */
void page_texts_write(const struct page_texts *texts, struct json *json);

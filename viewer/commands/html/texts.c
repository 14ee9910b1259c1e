#include "commands/html/texts.h"

#include <string.h>

#include "base/signature.h"

enum {
    LONGEST_TEXT = 4096, /* in characters */
    ALL_TEXTS_BYTES = 6 << 20,
    SHORT_WIDTH = 110,
};

struct page_texts {
    GPtrArray *whole, *shortened;
    GHashTable *indices;
    size_t bytes;
    int64_t left_out; /* the text that stands for those with no room */
};

static int64_t add_text(struct page_texts *texts, const char *text)
{
    char *copy = g_strdup(text);

    g_hash_table_insert(texts->indices, copy, GUINT_TO_POINTER(texts->whole->len));
    g_ptr_array_add(texts->whole, copy);
    g_ptr_array_add(texts->shortened, NULL);
    texts->bytes += strlen(text);
    return texts->whole->len - 1;
}

struct page_texts *page_texts_new(void)
{
    struct page_texts *texts = g_new0(struct page_texts, 1);

    texts->whole = g_ptr_array_new_with_free_func(g_free);
    texts->shortened = g_ptr_array_new_with_free_func(g_free);
    texts->indices = g_hash_table_new(g_str_hash, g_str_equal);
    add_text(texts, "");
    texts->left_out = add_text(texts, "(name left out: the page is full)");
    return texts;
}

void page_texts_free(struct page_texts *texts)
{
    g_ptr_array_unref(texts->whole);
    g_ptr_array_unref(texts->shortened);
    g_hash_table_unref(texts->indices);
    g_free(texts);
}

int64_t page_text(struct page_texts *texts, const char *text)
{
    g_autofree char *cut = NULL;
    void *index = NULL;

    if (!text)
        return 0;
    if (strlen(text) > LONGEST_TEXT && g_utf8_strlen(text, -1) > LONGEST_TEXT) {
        g_autofree char *head = g_utf8_substring(text, 0, LONGEST_TEXT - 1);
        text = cut = g_strconcat(head, "…", NULL);
    }
    if (g_hash_table_lookup_extended(texts->indices, text, NULL, &index))
        return GPOINTER_TO_UINT(index);
    return texts->bytes < ALL_TEXTS_BYTES ? add_text(texts, text) : texts->left_out;
}

/* However short a signature is, it loses its return type and parameters. */
static char *shorten(const char *name)
{
    g_autofree char *base = name_base(name);

    return name_shorten(name, MIN(strlen(name) - !g_str_equal(base, name), SHORT_WIDTH));
}

int64_t page_symbol(struct page_texts *texts, const char *name)
{
    int64_t index = page_text(texts, name);

    if (index && index != texts->left_out && !texts->shortened->pdata[index]) {
        texts->shortened->pdata[index] = shorten(name);
        texts->bytes += strlen(texts->shortened->pdata[index]);
    }
    return index;
}

void page_texts_write(const struct page_texts *texts, struct json *json)
{
    json_begin_array(json, "texts");
    for (guint i = 0; i < texts->whole->len; i++)
        json_text(json, NULL, texts->whole->pdata[i]);
    json_end_array(json);

    json_begin_array(json, "short_texts");
    for (guint i = 0; i < texts->whole->len; i++) {
        const char *shortened = texts->shortened->pdata[i];
        json_text(json, NULL, g_strcmp0(shortened, texts->whole->pdata[i]) ? shortened : NULL);
    }
    json_end_array(json);
}

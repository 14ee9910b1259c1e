#include "output/labels.h"

#include <string.h>

#include "base/terminal.h"

enum {
    MOST_COMPARED = 64, /* more that look alike are only numbered */
    NARROWEST = 8,
};

static bool is_in_word(char c)
{
    return g_ascii_isalnum(c) || c == '_' || (unsigned char)c >= 0x80;
}

/* Where the word begins in which `text` parts from `other`. */
static size_t parting_word(const char *text, const char *other)
{
    size_t at = 0;

    while (text[at] && text[at] == other[at])
        at++;
    if (is_in_word(text[at]) || is_in_word(other[at]))
        while (at && is_in_word(text[at - 1]))
            at--;
    while (text[at] && !is_in_word(text[at]))
        at++;
    return at;
}

/* The words at which it parts from each of the others, in order: "fp8_plain 128". */
static char *telling_words(const char *text, const GPtrArray *alike)
{
    size_t length = strlen(text);
    g_autofree bool *tells = g_new0(bool, length + 1);
    g_autoptr(GString) words = g_string_new(NULL);

    for (guint i = 0; i < alike->len; i++)
        if (alike->pdata[i] != text)
            tells[parting_word(text, alike->pdata[i])] = true;
    for (size_t at = 0; at < length; at++) {
        if (!tells[at])
            continue;
        g_string_append(words, words->len ? " " : "");
        for (const char *c = text + at; is_in_word(*c); c++)
            g_string_append_c(words, *c);
    }
    return terminal_safe(words->str);
}

static char *label_with(const char *text, const char *words, shortener *shorten, size_t width)
{
    size_t room = width - strlen(" []");
    g_autofree char *tail = terminal_elide(words, room * 2 / 3);
    g_autofree char *head = shorten(text, room - terminal_columns(tail));

    return *tail ? g_strdup_printf("%s [%s]", head, tail) : shorten(text, width);
}

static void label_alike(GHashTable *labels, const GPtrArray *alike, shortener *shorten,
                        size_t width)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < alike->len; i++) {
        const char *text = alike->pdata[i];
        g_autofree char *words = alike->len <= MOST_COMPARED ? telling_words(text, alike) : NULL;
        char *label = words ? label_with(text, words, shorten, width) : NULL;

        if (!label || g_hash_table_contains(taken, label)) {
            g_autofree char *number = g_strdup_printf("#%u", i + 1);
            g_free(label);
            label = label_with(text, number, shorten, width);
        }
        g_hash_table_add(taken, label);
        g_hash_table_insert(labels, g_strdup(text), label);
    }
}

GHashTable *labels_apart(const GPtrArray *texts, shortener *shorten, size_t width)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_short_form =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    GHashTableIter iter;
    void *alike;

    for (guint i = 0; i < texts->len && width >= NARROWEST; i++) {
        if (!g_hash_table_add(seen, texts->pdata[i]))
            continue;

        g_autofree char *short_form = shorten(texts->pdata[i], width);
        if (!(alike = g_hash_table_lookup(by_short_form, short_form)))
            g_hash_table_insert(by_short_form, g_steal_pointer(&short_form),
                                alike = g_ptr_array_new());
        g_ptr_array_add(alike, texts->pdata[i]);
    }
    for (g_hash_table_iter_init(&iter, by_short_form); g_hash_table_iter_next(&iter, NULL, &alike);)
        if (((GPtrArray *)alike)->len > 1)
            label_alike(labels, alike, shorten, width);
    return labels;
}

#include "sorter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracefile/heap.h"

enum {
    ITEM_WORDS = sizeof(struct import_item) / sizeof(int64_t),
    GPU_DELAY_NS = 250 * 1000 * 1000,
};

/* An item is stored as its words that are not zero; `present` says which those are. */
struct key {
    int64_t time;
    int64_t range_duration;
    uint32_t process;
    uint32_t type;
    uint32_t present;
    uint32_t position; /* in memory, of its words; in a merge, of its run */
};

_Static_assert(ITEM_WORDS <= 32, "`present` has a bit for each word");

/* A sorted temporary file, and the first of its items that has not been given out. */
struct sorted_run {
    FILE *file;
    struct key key;
    int64_t words[ITEM_WORDS];
};

struct sorter {
    struct key *keys;
    int64_t *words;
    size_t key_count, word_count, next_key;
    size_t memory_bytes;
    GPtrArray *runs;
    GPtrArray *merge; /* a heap of the runs that have items left, by key */
    int error;
};

static void run_free(void *data)
{
    struct sorted_run *run = data;

    fclose(run->file);
    g_free(run);
}

struct sorter *sorter_new(size_t memory_bytes)
{
    struct sorter *sorter = g_new0(struct sorter, 1);

    /* Pages that are never reached cost nothing. */
    sorter->keys = g_malloc(memory_bytes + sizeof(struct key));
    sorter->words = g_malloc(memory_bytes + sizeof(struct import_item));
    sorter->memory_bytes = memory_bytes;
    sorter->runs = g_ptr_array_new_with_free_func(run_free);
    sorter->merge = g_ptr_array_new();
    return sorter;
}

void sorter_free(struct sorter *sorter)
{
    g_ptr_array_unref(sorter->merge);
    g_ptr_array_unref(sorter->runs);
    g_free(sorter->keys);
    g_free(sorter->words);
    g_free(sorter);
}

static int compare_keys(const void *left, const void *right)
{
    const struct key *a = left, *b = right;

    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->type != b->type)
        return a->type < b->type ? -1 : 1;
    if (a->range_duration != b->range_duration)
        return a->range_duration > b->range_duration ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static bool precedes(const void *left, const void *right)
{
    const struct sorted_run *a = left, *b = right;

    return compare_keys(&a->key, &b->key) < 0;
}

static FILE *open_temporary_file(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "cutrace-sort-XXXXXX", NULL);
    int fd = g_mkstemp(path);

    if (fd < 0)
        return NULL;
    unlink(path);
    return fdopen(fd, "w+");
}

static int write_run(struct sorter *sorter)
{
    FILE *file = open_temporary_file();
    if (!file)
        return errno;

    struct sorted_run *run = g_new0(struct sorted_run, 1);
    run->file = file;
    qsort(sorter->keys, sorter->key_count, sizeof *sorter->keys, compare_keys);
    for (size_t i = 0; i < sorter->key_count; i++) {
        struct key key = sorter->keys[i];
        const int64_t *words = sorter->words + key.position;

        key.position = sorter->runs->len;
        fwrite_unlocked(&key, sizeof key, 1, file);
        fwrite_unlocked(words, sizeof *words, __builtin_popcount(key.present), file);
    }
    g_ptr_array_add(sorter->runs, run);
    return ferror(file) || fseek(file, 0, SEEK_SET) ? errno : 0;
}

static void spill(struct sorter *sorter)
{
    if (!sorter->error)
        sorter->error = write_run(sorter);
    sorter->key_count = sorter->word_count = 0;
}

void sorter_add(struct sorter *sorter, const struct import_item *item)
{
    const int64_t *words = (const int64_t *)item;
    int64_t *out = sorter->words + sorter->word_count;
    uint32_t present = 0;

    for (unsigned i = 0; i < ITEM_WORDS; i++) {
        *out = words[i];
        out += words[i] != 0;
        present |= (uint32_t)(words[i] != 0) << i;
    }
    sorter->keys[sorter->key_count++] = (struct key){
        .time = item->event.start + (item->type == ITEM_GPU ? GPU_DELAY_NS : 0),
        .range_duration = item->type == ITEM_RANGE ? item->event.duration : 0,
        .process = item->process,
        .type = item->type,
        .present = present,
        .position = sorter->word_count,
    };
    sorter->word_count = out - sorter->words;
    if (sorter->key_count * sizeof(struct key) + sorter->word_count * sizeof *out >
        sorter->memory_bytes)
        spill(sorter);
}

/* Reads the run's next item, if it has one, and enters it in the merge. */
static void advance(struct sorter *sorter, struct sorted_run *run)
{
    if (fread_unlocked(&run->key, sizeof run->key, 1, run->file) == 1) {
        fread_unlocked(run->words, sizeof *run->words, __builtin_popcount(run->key.present),
                       run->file);
        heap_push(sorter->merge, run, precedes);
    }
    if (ferror_unlocked(run->file))
        sorter->error = errno;
}

void sorter_finish(struct sorter *sorter)
{
    if (!sorter->runs->len) {
        qsort(sorter->keys, sorter->key_count, sizeof *sorter->keys, compare_keys);
        return;
    }
    spill(sorter);
    g_clear_pointer(&sorter->keys, g_free);
    g_clear_pointer(&sorter->words, g_free);
    for (guint i = 0; i < sorter->runs->len && !sorter->error; i++)
        advance(sorter, sorter->runs->pdata[i]);
}

static void unpack(uint32_t present, const int64_t *words, struct import_item *item)
{
    memset(item, 0, sizeof *item);
    for (; present; present &= present - 1)
        ((int64_t *)item)[__builtin_ctz(present)] = *words++;
}

bool sorter_next(struct sorter *sorter, struct import_item *item)
{
    if (sorter->error)
        return false;
    if (sorter->next_key < sorter->key_count) {
        const struct key *key = &sorter->keys[sorter->next_key++];
        unpack(key->present, sorter->words + key->position, item);
        return true;
    }
    if (!sorter->merge->len)
        return false;

    struct sorted_run *run = heap_pop(sorter->merge, precedes);
    unpack(run->key.present, run->words, item);
    advance(sorter, run);
    return true;
}

int sorter_error(const struct sorter *sorter)
{
    return sorter->error;
}

#include "row_order.h"

#include <glib.h>
#include <string.h>

struct row_key {
    int64_t lane, start;
    size_t row;
};

static inline bool in_order(const struct row_key *a, const struct row_key *b)
{
    return a->lane != b->lane ? a->lane < b->lane : a->start <= b->start;
}

static size_t run_end(const struct row_key *keys, size_t at, size_t count)
{
    if (at == count)
        return at;
    while (++at < count && in_order(&keys[at - 1], &keys[at]))
        ;
    return at;
}

/* Merges neighbouring runs in pairs, and returns how many are left. Events come in long sorted
 * runs, so this takes a few passes where a general sort would take thirteen. */
static size_t merge_runs(const struct row_key *keys, size_t count, struct row_key *out)
{
    size_t runs = 0;

    for (size_t at = 0; at < count; runs++) {
        size_t middle = run_end(keys, at, count), end = run_end(keys, middle, count);
        size_t left = at, right = middle;

        while (at < end) {
            bool take_left = right == end || (left < middle && in_order(&keys[left], &keys[right]));
            out[at++] = keys[take_left ? left++ : right++];
        }
    }
    return runs;
}

const int64_t *rows_by_lane_and_start(const struct schema *schema, const int64_t *rows,
                                      size_t count, int64_t *scratch)
{
    g_autofree struct row_key *storage = g_new(struct row_key, 2 * count);
    struct row_key *keys = storage, *merged = storage + count;
    size_t width = schema->columns;

    for (size_t i = 0; i < count; i++) {
        const int64_t *row = rows + i * width;
        keys[i] = (struct row_key){schema->lane ? row[schema->lane] : 0, row[0], i};
    }
    if (run_end(keys, 0, count) == count)
        return rows;

    while (merge_runs(keys, count, merged) > 1) {
        struct row_key *spare = keys;
        keys = merged;
        merged = spare;
    }
    for (size_t i = 0; i < count; i++)
        memcpy(scratch + i * width, rows + merged[i].row * width, width * sizeof *rows);
    return scratch;
}

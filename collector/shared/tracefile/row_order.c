#include "row_order.h"

#include <string.h>

struct sort_keys {
    const int64_t *lanes, *starts;
};

static inline bool in_order(struct sort_keys keys, size_t a, size_t b)
{
    if (keys.lanes && keys.lanes[a] != keys.lanes[b])
        return keys.lanes[a] < keys.lanes[b];
    return !keys.starts || keys.starts[a] <= keys.starts[b];
}

static size_t run_end(struct sort_keys keys, const uint16_t *rows, size_t at, size_t count)
{
    if (at == count)
        return at;
    while (++at < count && in_order(keys, rows[at - 1], rows[at]))
        ;
    return at;
}

/* Merges neighbouring runs in pairs, and returns how many are left. Events come in long sorted
 * runs, so this takes a few passes where a general sort would take thirteen. */
static size_t merge_runs(struct sort_keys keys, const uint16_t *rows, size_t count, uint16_t *out)
{
    size_t runs = 0;

    for (size_t at = 0; at < count; runs++) {
        size_t middle = run_end(keys, rows, at, count), end = run_end(keys, rows, middle, count);
        size_t left = at, right = middle;

        while (at < end) {
            bool take_left =
                right == end || (left < middle && in_order(keys, rows[left], rows[right]));
            out[at++] = rows[take_left ? left++ : right++];
        }
    }
    return runs;
}

bool order_by_lane_and_start(const int64_t *lanes, const int64_t *starts, size_t count,
                             uint16_t order[static BLOCK_MAX_ROWS])
{
    struct sort_keys keys = {lanes, starts};
    uint16_t earlier[BLOCK_MAX_ROWS];
    size_t sorted = 1;

    while (sorted < count && in_order(keys, sorted - 1, sorted))
        sorted++;
    if (sorted >= count)
        return false;

    for (size_t row = 0; row < count; row++)
        order[row] = row;
    do
        memcpy(earlier, order, count * sizeof *order);
    while (merge_runs(keys, earlier, count, order) > 1);
    return true;
}

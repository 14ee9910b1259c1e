#include "base/intervals.h"

#include <string.h>

enum {
    FEW_PENDING = 1024,
    MANY_PENDING = 4 * BLOCK_MAX_ROWS,
};

GArray *intervals_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct interval));
}

/* The first of some sorted items that begins after `time`, or `end`. */
static struct interval *first_after(struct interval *items, struct interval *end, int64_t time)
{
    while (items < end) {
        struct interval *middle = items + (end - items) / 2;
        if (middle->first <= time)
            items = middle + 1;
        else
            end = middle;
    }
    return items;
}

/* Merges two sorted stretches that are neighbours. Only where they overlap does anything move. */
static void merge_stretches(struct interval *start, struct interval *middle, struct interval *end,
                            struct interval *scratch)
{
    struct interval *to = first_after(start, middle, middle->first);
    const struct interval *left = scratch, *right = middle;
    const struct interval *left_end = mempcpy(scratch, to, (middle - to) * sizeof *to);

    while (left < left_end && right < end) {
        bool take_right = right->first < left->first;
        *to++ = *(take_right ? right : left);
        right += take_right;
        left += !take_right;
    }
    memcpy(to, left, (left_end - left) * sizeof *to);
}

static struct interval *end_of_sorted(struct interval *item, const struct interval *end)
{
    while (++item < end && item[-1].first <= item->first)
        ;
    return item;
}

void intervals_sort(struct interval *items, size_t count)
{
    struct interval *starts[64], *end = items + count; /* of stretches that await merging */
    struct interval *sorted_until = count ? end_of_sorted(items, end) : end;
    size_t waiting = 0;

    if (sorted_until == end)
        return;

    g_autofree struct interval *scratch = g_new(struct interval, count);
    /* They are merged as a binary counter carries, so each item takes part in few merges. */
    starts[waiting++] = items;
    for (size_t found = 2; sorted_until < end; found++) {
        starts[waiting++] = sorted_until;
        sorted_until = end_of_sorted(sorted_until, end);
        for (size_t bits = sorted_until < end ? found : 0; waiting > 1 && bits % 2 == 0;
             bits /= 2, waiting--)
            merge_stretches(starts[waiting - 2], starts[waiting - 1], sorted_until, scratch);
    }
}

void intervals_unite(GArray *intervals)
{
    struct interval *items = (struct interval *)intervals->data, *kept = items;

    if (!intervals->len)
        return;
    intervals_sort(items, intervals->len);

    /* No branch, since whether two kernels overlap is not to be predicted. */
    int64_t reach = items->last;
    for (const struct interval *item = items + 1, *end = items + intervals->len; item < end;
         item++) {
        struct interval next = *item;
        bool is_apart = next.first > reach;

        kept[1].first = next.first;
        kept += is_apart;
        kept->last = reach = MAX(reach, next.last);
    }
    g_array_set_size(intervals, kept + 1 - items);
}

const struct interval *intervals_find(const GArray *intervals, int64_t time)
{
    const struct interval *items = (const struct interval *)intervals->data;

    for (size_t low = 0, high = intervals->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (time < items[middle].first)
            high = middle;
        else if (time >= items[middle].last)
            low = middle + 1;
        else
            return &items[middle];
    }
    return NULL;
}

/* Counts those that no later one can start before. */
static void settle(struct coverage *coverage, int64_t settled)
{
    struct interval *items = (struct interval *)coverage->pending->data;
    int64_t total = coverage->total, reach = coverage->reach;

    intervals_sort(items, coverage->pending->len);

    const struct interval *end = first_after(items, items + coverage->pending->len, settled);
    for (const struct interval *item = items; item < end; item++) {
        int64_t from = MAX(reach, item->first);
        reach = MAX(reach, item->last);
        total += reach - from;
    }
    g_array_remove_range(coverage->pending, 0, end - items);
    /* The work of many ranks, or work far behind its launches, is kept small while it waits. */
    if (coverage->pending->len > MANY_PENDING / 2)
        intervals_unite(coverage->pending);
    *coverage = (struct coverage){coverage->pending, coverage->pending->len, total, reach};
}

/* Whether about half of them can go, or they have doubled since they were last united. */
static bool is_worth_settling(const struct coverage *coverage, int64_t settled)
{
    const GArray *pending = coverage->pending;

    return pending->len > MAX(2 * coverage->last_size, MANY_PENDING) ||
           (pending->len > FEW_PENDING &&
            g_array_index(pending, struct interval, pending->len / 2).first <= settled);
}

void coverage_add(struct coverage *coverage, const struct interval *items, size_t count,
                  int64_t settled)
{
    if (!coverage->pending)
        coverage->pending = intervals_new();
    if (is_worth_settling(coverage, settled))
        settle(coverage, settled);
    g_array_append_vals(coverage->pending, items, count);
}

struct coverage coverage_copy(const struct coverage *coverage)
{
    struct coverage copy = *coverage;

    copy.pending = copy.pending ? g_array_copy(copy.pending) : NULL;
    return copy;
}

int64_t coverage_finish(struct coverage *coverage)
{
    if (coverage->pending)
        settle(coverage, INT64_MAX);
    g_clear_pointer(&coverage->pending, g_array_unref);
    return coverage->total;
}

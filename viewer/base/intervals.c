#include "base/intervals.h"

#include <string.h>

GArray *intervals_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct interval));
}

static size_t end_of_sorted(const struct interval *items, size_t at, size_t count)
{
    while (at + 1 < count && items[at].first <= items[at + 1].first)
        at++;
    return MIN(at + 1, count);
}

/* Merges neighbouring sorted stretches in pairs, and returns how many that leaves. */
static size_t merge_pass(const struct interval *from, struct interval *to, size_t count)
{
    size_t stretches = 0;

    for (size_t left = 0; left < count; stretches++) {
        size_t middle = end_of_sorted(from, left, count), end = end_of_sorted(from, middle, count);
        size_t right = middle;

        while (left < middle && right < end) {
            bool take_right = from[right].first < from[left].first;
            *to++ = from[take_right ? right : left];
            right += take_right;
            left += !take_right;
        }
        to = mempcpy(to, from + left, (middle - left) * sizeof *to);
        to = mempcpy(to, from + right, (end - right) * sizeof *to);
        left = end;
    }
    return stretches;
}

void intervals_sort(struct interval *items, size_t count)
{
    if (count < 2 || end_of_sorted(items, 0, count) == count)
        return;

    g_autofree struct interval *scratch = g_new(struct interval, count);
    while (merge_pass(items, scratch, count) > 1)
        if (merge_pass(scratch, items, count) == 1)
            return;
    memcpy(items, scratch, count * sizeof *items);
}

void intervals_unite(GArray *intervals)
{
    struct interval *items = (struct interval *)intervals->data;
    size_t kept = 0;

    intervals_sort(items, intervals->len);
    for (size_t i = 0; i < intervals->len; i++) {
        if (kept && items[i].first <= items[kept - 1].last)
            items[kept - 1].last = MAX(items[kept - 1].last, items[i].last);
        else
            items[kept++] = items[i];
    }
    g_array_set_size(intervals, kept);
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

static void settle(struct coverage *coverage, int64_t settled)
{
    const struct interval *items = (const struct interval *)coverage->pending->data;
    size_t done = 0;

    intervals_unite(coverage->pending);
    for (; done < coverage->pending->len && items[done].last <= settled; done++)
        coverage->total += items[done].last - items[done].first;
    g_array_remove_range(coverage->pending, 0, done);
    coverage->last_size = coverage->pending->len;
}

void coverage_add(struct coverage *coverage, const struct interval *items, size_t count,
                  int64_t settled)
{
    enum {
        WORTH_REDUCING = 1024
    };

    if (!coverage->pending)
        coverage->pending = intervals_new();
    if (coverage->pending->len > 2 * coverage->last_size + WORTH_REDUCING)
        settle(coverage, settled);
    g_array_append_vals(coverage->pending, items, count);
}

int64_t coverage_finish(struct coverage *coverage)
{
    if (coverage->pending)
        settle(coverage, INT64_MAX);
    g_clear_pointer(&coverage->pending, g_array_unref);
    return coverage->total;
}

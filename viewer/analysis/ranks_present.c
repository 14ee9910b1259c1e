#include "analysis/ranks_present.h"

#include <inttypes.h>

#include "base/intervals.h"

enum {
    SPANS_NAMED = 12
};

struct ranks_present ranks_present(const struct run *run)
{
    struct ranks_present present = {.missing = intervals_new()};
    int64_t expected = 0;
    bool agree = true;

    for (guint i = 0; i < run->processes->len; i++) {
        const struct process_row *row = &run_process(run, i)->row;
        if (row->rank < 0 || row->rank == INT64_MAX)
            continue;
        if (row->world_size > 0) {
            agree &= !present.world_size || present.world_size == row->world_size;
            present.world_size = row->world_size;
        }
        if (row->rank > expected)
            g_array_append_val(present.missing, ((struct interval){expected, row->rank}));
        present.present_count += row->rank >= expected;
        expected = row->rank + 1;
    }
    if (!agree || expected > present.world_size)
        present.world_size = 0;
    if (expected < present.world_size)
        g_array_append_val(present.missing, ((struct interval){expected, present.world_size}));
    return present;
}

char *ranks_format(const GArray *numbers)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < MIN(numbers->len, SPANS_NAMED); i++) {
        const struct interval *span = &g_array_index(numbers, struct interval, i);
        g_string_append_printf(text, "%s%" PRId64, i ? ", " : "", span->first);
        if (span->last - 1 > span->first)
            g_string_append_printf(text, "-%" PRId64, span->last - 1);
    }
    if (numbers->len > SPANS_NAMED)
        g_string_append(text, ", …");
    return g_string_free(text, FALSE);
}

#include "commands/export/perfetto_lanes.h"

#include <glib.h>

#include "base/order.h"

struct spare {
    uint64_t track;
    int64_t end;
};

struct perfetto_lanes {
    struct packets *packets;
    uint64_t first;
    bool nests;
    GArray *open_ends; /* on the first track, innermost last */
    GSequence *spares; /* struct spare, by end */
};

struct perfetto_lanes *track_lanes_new(struct packets *packets, const struct perfetto_track *track,
                                       bool nests)
{
    struct perfetto_lanes *lanes = g_new(struct perfetto_lanes, 1);

    *lanes =
        (struct perfetto_lanes){packets, packets_track(packets, track), nests,
                                g_array_new(FALSE, FALSE, sizeof(int64_t)), g_sequence_new(g_free)};
    return lanes;
}

void track_lanes_free(void *data)
{
    struct perfetto_lanes *lanes = data;

    g_array_unref(lanes->open_ends);
    g_sequence_free(lanes->spares);
    g_free(lanes);
}

uint64_t track_lanes_first(const struct perfetto_lanes *lanes)
{
    return lanes->first;
}

static int compare_ends(const void *left, const void *right, G_GNUC_UNUSED void *data)
{
    const struct spare *a = left, *b = right;
    return compare_int64(a->end, b->end);
}

static uint64_t place_on_spare(struct perfetto_lanes *lanes, int64_t start, int64_t end)
{
    GSequenceIter *earliest = g_sequence_get_begin_iter(lanes->spares);
    struct spare *spare = g_sequence_iter_is_end(earliest) ? NULL : g_sequence_get(earliest);

    if (!spare || spare->end > start) {
        spare = g_new(struct spare, 1);
        spare->track =
            packets_track(lanes->packets,
                          &(struct perfetto_track){.parent = lanes->first, .name = "overlapping"});
        earliest = g_sequence_prepend(lanes->spares, spare);
    }
    spare->end = end;
    g_sequence_sort_changed(earliest, compare_ends, NULL);
    return spare->track;
}

uint64_t track_lanes_place(struct perfetto_lanes *lanes, const struct event *slice)
{
    const int64_t *ends = (const int64_t *)lanes->open_ends->data;
    int64_t end = slice->start + slice->duration;
    guint depth = lanes->open_ends->len;

    while (depth && ends[depth - 1] <= slice->start)
        depth--;
    if (depth && (!lanes->nests || end > ends[depth - 1]))
        return place_on_spare(lanes, slice->start, end);
    g_array_set_size(lanes->open_ends, depth);
    g_array_append_val(lanes->open_ends, end);
    return lanes->first;
}

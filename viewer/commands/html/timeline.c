#include "commands/html/timeline.h"

#include <string.h>

#include "base/stats.h"

/* Divisors of the most slices, for what can't be merged away. Together they leave room. */
enum {
    SPARED_SHARE = 4,
    TRACKS_OF_A_KIND_SHARE = 200,
    DEEP_ROWS_SHARE = 32,
};

enum {
    RECENT_TRACKS = 256
};

struct timeline_builder {
    struct timeline timeline; /* first, so that one pointer serves for both */
    int64_t max_slices;
    int64_t until_middle, spared_count, spared_limit;
    bool is_later_turn;
    int64_t tracks_left[TRACK_KINDS], deep_rows_left;
    GHashTable *tracks;
    struct track *recent[TRACK_KINDS][RECENT_TRACKS]; /* by the low bits of their keys */
    size_t row_sizes[TABLES_END];
};

/* Unsigned, so that the negative numbers which stand in for unknown threads come last. */
static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static size_t process_order(const struct track *track)
{
    return track->process ? track->process->index : SIZE_MAX;
}

static int compare_tracks(const void *left, const void *right)
{
    const struct track *a = *(const struct track *const *)left;
    const struct track *b = *(const struct track *const *)right;
    int order = compare_numbers(a->kind != TRACK_STREAM, b->kind != TRACK_STREAM);

    order = order ? order : compare_numbers(process_order(a), process_order(b));
    order = order ? order : compare_numbers(a->device, b->device);
    order = order ? order : compare_numbers(a->number, b->number);
    return order ? order : compare_numbers(a->kind, b->kind);
}

static gboolean tracks_equal(const void *left, const void *right)
{
    const struct track *a = left, *b = right;

    return a->kind == b->kind && a->process == b->process && a->device == b->device &&
           a->number == b->number;
}

static guint hash_track(const void *key)
{
    const struct track *track = key;

    guint hash = g_direct_hash(track->process) + track->kind;

    return (hash * 31 + (guint)track->device) * 31 + (guint)track->number;
}

static void free_track(void *data)
{
    struct track *track = data;

    g_ptr_array_unref(track->rows);
    g_free(track);
}

struct timeline *timeline_new(int64_t max_slices, int64_t expected, double share)
{
    struct timeline_builder *builder = g_new0(struct timeline_builder, 1);

    builder->timeline.tracks = g_ptr_array_new_with_free_func(free_track);
    builder->tracks = g_hash_table_new(hash_track, tracks_equal);
    builder->max_slices = max_slices;
    builder->spared_limit = (int64_t)(share * (double)max_slices) / SPARED_SHARE;
    builder->until_middle = (expected - MIN(builder->spared_limit, expected / 4)) / 2;
    builder->deep_rows_left = max_slices / DEEP_ROWS_SHARE;
    for (enum track_kind kind = 0; kind < TRACK_KINDS; kind++)
        builder->tracks_left[kind] = max_slices / TRACKS_OF_A_KIND_SHARE;
    for (enum table table = TABLE_CALL; table < TABLES_END; table++)
        builder->row_sizes[table] = row_size(table);
    return &builder->timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    g_hash_table_unref(((struct timeline_builder *)timeline)->tracks);
    g_ptr_array_unref(timeline->tracks);
    g_free(timeline);
}

static enum track_kind kind_of_range(const struct range_row *range)
{
    if (range_is_operator(range))
        return TRACK_OPERATORS;
    switch (range->style) {
    case RANGE_START_END:
        return TRACK_SPANS;
    case RANGE_MARK:
        return TRACK_MARKS;
    case RANGE_PYTHON:
        return TRACK_PYTHON;
    case RANGE_STEP:
        return TRACK_STEPS;
    case RANGE_OVERHEAD:
        return TRACK_OVERHEAD;
    default:
        return TRACK_RANGES;
    }
}

static inline struct track key_of(const struct item *item)
{
    if (item->table == TABLE_GPU)
        return (struct track){TRACK_STREAM, item->process, item->gpu->device, item->gpu->stream,
                              NULL};
    if (item->table == TABLE_CALL)
        return (struct track){TRACK_CALLS, item->process, .number = item->call->thread};
    if (item->table == TABLE_SAMPLE)
        return (struct track){TRACK_SAMPLES, item->process, .number = item->sample->thread};

    enum track_kind kind = kind_of_range(item->range);
    return (struct track){kind, item->process,
                          .number = kind == TRACK_STEPS ? 0 : item->range->thread};
}

static GArray *add_row(struct track *track)
{
    GArray *row = g_array_new(FALSE, FALSE, sizeof(struct slice));

    g_ptr_array_add(track->rows, row);
    return row;
}

static struct track *look_up_track(struct timeline_builder *builder, struct track key)
{
    struct track *track = g_hash_table_lookup(builder->tracks, &key);

    if (!track && builder->tracks_left[key.kind]-- <= 0) {
        key = (struct track){.kind = key.kind};
        track = g_hash_table_lookup(builder->tracks, &key);
    }
    if (!track) {
        track = g_memdup2(&key, sizeof key);
        track->rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
        add_row(track);
        g_hash_table_add(builder->tracks, track);
        g_ptr_array_add(builder->timeline.tracks, track);
    }
    return track;
}

static struct track *find_track(struct timeline_builder *builder, const struct item *item)
{
    struct track key = key_of(item);
    size_t place = ((size_t)key.number + 31 * item->process->index) % RECENT_TRACKS;
    struct track **recent = &builder->recent[key.kind][place];

    if (!*recent || !tracks_equal(*recent, &key))
        *recent = look_up_track(builder, key_of(item));
    return *recent;
}

static struct slice *last_slice(const GArray *row)
{
    return row->len ? &g_array_index(row, struct slice, row->len - 1) : NULL;
}

/* The first that is free at `time`. As outer ranges come first, that nests them. */
static GArray *find_row(struct timeline_builder *builder, struct track *track, int64_t time)
{
    GArray *row = NULL;

    for (guint i = 0; i < track->rows->len; i++) {
        row = track->rows->pdata[i];
        if (!row->len || last_slice(row)->end <= time)
            return row;
    }
    if (track->rows->len == TIMELINE_MAX_ROWS || !builder->deep_rows_left)
        return row;
    builder->deep_rows_left--;
    return add_row(track);
}

/* A slice whose longest event lies elsewhere, since most are merged and never stored. */
struct addition {
    int64_t start, end;
    int64_t count, total_ns;
    bool spared;
    const struct event *longest;
    size_t longest_size;
};

/* The grain is a power of two, so what shared a slice at one grain does at every later one. */
static bool belong_together(const struct slice *earlier, const struct addition *later,
                            int64_t grain)
{
    if (later->start < earlier->end)
        return true;
    return !earlier->spared && !later->spared && (earlier->start ^ later->start) < grain &&
           earlier->longest.event.duration < grain && later->longest->duration < grain;
}

/* Returns whether the row grew. */
static inline bool append(GArray *row, struct addition more, int64_t grain)
{
    struct slice *last = last_slice(row);

    if (!last || !belong_together(last, &more, grain)) {
        last = last_slice(g_array_set_size(row, row->len + 1));
        *last =
            (struct slice){more.start, more.end, more.count, more.total_ns, .spared = more.spared};
        memcpy(&last->longest, more.longest, more.longest_size);
        return true;
    }
    last->end = MAX(last->end, more.end);
    last->count += more.count;
    add_saturating(&last->total_ns, more.total_ns);
    if (more.longest->duration > last->longest.event.duration)
        memcpy(&last->longest, more.longest, more.longest_size);
    return false;
}

static void coarsen(struct timeline *timeline)
{
    enum {
        FIRST_GRAIN = 1024
    };

    timeline->grain_ns = MAX(2 * timeline->grain_ns, FIRST_GRAIN);
    timeline->slice_count = 0;
    for (guint t = 0; t < timeline->tracks->len; t++) {
        struct track *track = timeline->tracks->pdata[t];

        for (guint r = 0; r < track->rows->len; r++) {
            g_autoptr(GArray) fine = track->rows->pdata[r];
            GArray *coarse = track->rows->pdata[r] =
                g_array_new(FALSE, FALSE, sizeof(struct slice));

            for (guint i = 0; i < fine->len; i++) {
                const struct slice *slice = &g_array_index(fine, struct slice, i);
                struct addition more = {slice->start,         slice->end,    slice->count,
                                        slice->total_ns,      slice->spared, &slice->longest.event,
                                        sizeof slice->longest};
                timeline->slice_count += append(coarse, more, timeline->grain_ns);
            }
        }
    }
}

static bool spare(struct timeline_builder *builder, const struct item *item)
{
    struct interval *spared = &builder->timeline.spared;

    if (builder->until_middle > 0) {
        builder->until_middle -= item->table == TABLE_RANGE ? range_is_annotation(item->range)
                                                            : item->table != TABLE_SAMPLE;
        return false;
    }
    if (builder->spared_count == builder->spared_limit ||
        (builder->is_later_turn && (item->time < spared->first || item->time > spared->last)))
        return false;
    if (!builder->is_later_turn)
        *spared = (struct interval){builder->spared_count ? spared->first : item->time, item->time};
    builder->spared_count++;
    return true;
}

void timeline_add(struct timeline *timeline, const struct item *item)
{
    struct timeline_builder *builder = (struct timeline_builder *)timeline;
    const struct event *event = item->event;
    GArray *row = find_row(builder, find_track(builder, item), event->start);
    struct addition more = {
        event->start, event->start + event->duration, 1, event->duration, spare(builder, item),
        event,        builder->row_sizes[item->table]};

    timeline->event_count++;
    timeline->slice_count += append(row, more, timeline->grain_ns);
    while (timeline->slice_count > builder->max_slices && timeline->grain_ns <= TRACE_MAX_TIME)
        coarsen(timeline);
}

void timeline_next_turn(struct timeline *timeline)
{
    struct timeline_builder *builder = (struct timeline_builder *)timeline;

    builder->is_later_turn = true;
    builder->until_middle = 0;
    /* There is some room over, since other processes may have done more in that stretch. */
    builder->spared_limit = builder->max_slices / (SPARED_SHARE - 1);
}

void timeline_finish(struct timeline *timeline)
{
    g_ptr_array_sort(timeline->tracks, compare_tracks);
}

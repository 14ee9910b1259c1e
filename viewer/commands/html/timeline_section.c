#include <inttypes.h>

#include "commands/html/details.h"
#include "commands/html/sections.h"
#include "commands/html/utilisation.h"

static const char *const kind_names[TRACK_KINDS] = {
    [TRACK_STREAM] = "stream",       [TRACK_STEPS] = "steps", [TRACK_RANGES] = "ranges",
    [TRACK_SPANS] = "spans",         [TRACK_MARKS] = "marks", [TRACK_PYTHON] = "python",
    [TRACK_OPERATORS] = "operators", [TRACK_CALLS] = "calls", [TRACK_OVERHEAD] = "overhead",
    [TRACK_SAMPLES] = "samples",
};

/* A cursor over very many processes has no room for their blocks, and decodes each many times. */
enum {
    MOST_PROCESSES_AT_ONCE = 32,
    PROCESSES_IN_A_TURN = 4,
};

/* `processes` is as in a query. */
static void read_events(struct page *page, const bool *processes, struct timeline *timeline,
                        struct utilisation *utilisation)
{
    struct query query = {CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS | SAMPLE_EVENTS,
                          .processes = processes};
    g_autoptr(Cursor) cursor = cursor_open(page->run, &query);

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct gpu_row *work = item->table == TABLE_GPU ? item->gpu : NULL;

        if (item->table == TABLE_SAMPLE && item->sample->state == SAMPLE_IN_CUDA)
            continue;
        timeline_add(timeline, item);
        if (work && gpu_is_timed(work))
            utilisation_add(utilisation, work,
                            usage_of(kernel_class_of(page->kernel_classes, work)));
    }
}

/* Takes the next `count` processes, and any auxiliary ones among them. For g_free(). */
static bool *take_processes(const struct run *run, guint *next, unsigned count)
{
    bool *taken = g_new0(bool, run->processes->len);

    for (; *next < run->processes->len && (count || run_process(run, *next)->is_auxiliary);
         ++*next) {
        taken[*next] = true;
        count -= !run_process(run, *next)->is_auxiliary;
    }
    return taken;
}

static struct timeline *read_timeline(struct page *page, const struct summary *summary,
                                      int64_t max_slices, struct utilisation *utilisation)
{
    struct run *run = page->run;
    bool takes_turns =
        run_main_process_count(run) > MOST_PROCESSES_AT_ONCE && !run_shares_a_device(run);
    unsigned turn_size = takes_turns ? PROCESSES_IN_A_TURN : UINT_MAX;
    guint next = 0;
    g_autofree bool *first = take_processes(run, &next, turn_size);
    int64_t expected = 0, total = summary->totals.event_count;

    for (guint i = 0; i < next; i++)
        expected += summary->by_process[i].event_count;

    struct timeline *timeline =
        timeline_new(max_slices, expected, total ? (double)expected / (double)total : 1);
    read_events(page, first, timeline, utilisation);
    while (next < run->processes->len) {
        g_autofree bool *later = take_processes(run, &next, turn_size);

        timeline_next_turn(timeline);
        read_events(page, later, timeline, utilisation);
    }
    timeline_finish(timeline);
    return timeline;
}

/* The heading that a track shares with its neighbours. */
static char *name_group(const struct run *run, const struct track *track)
{
    if (!track->process)
        return g_strdup("All others");

    GString *name = g_string_new(NULL);
    string_id thread = process_thread_name(track->process, track->number);

    if (run->processes->len > 1)
        g_string_printf(name, "%s · ", track->process->label);
    if (track->kind == TRACK_STREAM)
        g_string_append_printf(name, "GPU %" PRId64, run_device(run, track->device)->row.device);
    else if (track->kind == TRACK_STEPS)
        g_string_append(name, "Process");
    else if (thread && g_ascii_strncasecmp(run_text(run, thread), "thread", 6) == 0)
        g_string_append_printf(name, "%.200s", run_text(run, thread));
    else
        g_string_append_printf(name,
                               thread ? "thread %" PRId64 " (%.200s)" : "thread %" PRId64 "%s",
                               track->number, run_text(run, thread));
    return g_string_free(name, FALSE);
}

/* An array with `value`, an expression of `slice` and `i`, for each slice of `row`. */
#define WRITE_COLUMN(key, value)                                              \
    do {                                                                      \
        json_begin_array(json, key);                                          \
        for (guint i = 0; i < row->len; i++) {                                \
            const struct slice *slice = &g_array_index(row, struct slice, i); \
            json_int(json, NULL, value);                                      \
        }                                                                     \
        json_end_array(json);                                                 \
    } while (0)

static void write_merging(struct json *json, const GArray *row)
{
    bool any_merged = false;

    for (guint i = 0; i < row->len; i++)
        any_merged |= g_array_index(row, struct slice, i).count > 1;
    if (!any_merged)
        return;
    WRITE_COLUMN("count", slice->count);
    WRITE_COLUMN("idle", slice->end - slice->start - slice->total_ns);
}

static bool has_launch(const struct slice *slice)
{
    return slice->count == 1 && slice->longest.gpu.launch_call;
}

static void write_launches(struct json *json, const GArray *row)
{
    WRITE_COLUMN("launch_lead",
                 has_launch(slice) ? slice->start - slice->longest.gpu.launch_start : 0);
    WRITE_COLUMN("launch_duration", has_launch(slice) ? slice->longest.gpu.launch_duration : 0);
}

/* By column and as differences, since that is what compresses. */
static void write_row(struct json *json, struct details *details, const struct track *track,
                      const GArray *row)
{
    json_begin_object(json, NULL);
    WRITE_COLUMN("gap", slice->start - (i ? slice[-1].end : 0));
    WRITE_COLUMN("duration", slice->end - slice->start);
    WRITE_COLUMN("event", details_add(details, track, slice));
    write_merging(json, row);
    if (track->kind == TRACK_STREAM)
        write_launches(json, row);
    json_end_object(json);
}

static void write_track(struct page *page, struct details *details, const struct track *track)
{
    struct json *json = page->document.json;
    g_autofree char *group = name_group(page->run, track);

    json_begin_object(json, NULL);
    json_text(json, "kind", kind_names[track->kind]);
    json_text(json, "group", group);
    if (track->process)
        json_int(json, "process", (int64_t)track->process->index);
    else
        json_null(json, "process");
    json_int(json, "number", track->number);
    json_begin_array(json, "rows");
    for (guint i = 0; i < track->rows->len; i++)
        write_row(json, details, track, track->rows->pdata[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_timeline(struct page *page, const struct timeline *timeline)
{
    struct json *json = page->document.json;
    struct details *details = details_new(page);

    json_begin_object(json, "timeline");
    json_int(json, "event_count", timeline->event_count);
    json_int(json, "slice_count", timeline->slice_count);
    json_int(json, "grain_ns", timeline->grain_ns);
    json_begin_object(json, "spared");
    json_int(json, "from", timeline->spared.first);
    json_int(json, "to", timeline->spared.last);
    json_end_object(json);
    json_begin_array(json, "tracks");
    for (guint i = 0; i < timeline->tracks->len; i++)
        write_track(page, details, timeline->tracks->pdata[i]);
    json_end_array(json);
    details_write(details, json);
    json_end_object(json);
    details_free(details);
}

static void write_usages(struct json *json, const struct usage_bin *bins, size_t count)
{
    static const char *const keys[USAGES] = {"compute", "communication", "copy"};

    for (enum usage usage = 0; usage < USAGES; usage++) {
        json_begin_array(json, keys[usage]);
        for (size_t i = 0; i < count; i++)
            json_int(json, NULL, bins[i].ns[usage]);
        json_end_array(json);
    }
}

static void write_utilisation(struct page *page, const struct utilisation *utilisation,
                              const struct summary *summary)
{
    struct json *json = page->document.json;

    json_begin_object(json, "utilisation");
    json_int(json, "start", utilisation->start);
    json_int(json, "bin_ns", utilisation->bin_ns);
    json_begin_array(json, "devices");
    for (guint i = 0; i < page->run->devices->len; i++) {
        const struct device *device = run_device(page->run, i);

        if (!utilisation->by_device[i])
            continue;
        json_begin_object(json, NULL);
        json_text(json, "label", device->label);
        json_text(json, "name", run_text(page->run, device->row.name));
        json_int(json, "busy_ns", summary->by_device[i].busy_ns);
        json_int(json, "span_ns", summary->by_device[i].span_ns);
        write_usages(json, utilisation->by_device[i], utilisation->bin_count);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void page_write_timeline(struct page *page, const struct summary *summary, int64_t max_slices)
{
    struct utilisation *utilisation =
        utilisation_new(page->run->devices->len, summary->gpu.first_start);
    struct timeline *timeline = read_timeline(page, summary, max_slices, utilisation);

    write_timeline(page, timeline);
    write_utilisation(page, utilisation, summary);
    utilisation_free(utilisation);
    timeline_free(timeline);
}

#include "commands/diff/diff.h"

#include <math.h>
#include <string.h>

#include "base/tally.h"

#define SAME_WITHIN 0.01

struct name_sums {
    int64_t count, total_ns;
};

/* One run's events, by name. */
struct profile {
    struct run *run;
    const struct steps *steps; /* NULL to count all events */
    struct tally *lists[DIFF_LISTS];
    struct interval *extents; /* by worker */
    int *used_devices;
    bool has_gpu_times;
};

static bool counts(const struct profile *profile, const struct batch *batch, const void *row)
{
    const struct event *event = row;

    if (!profile->steps)
        return true;

    const struct step *step = steps_holding(profile->steps, batch->process, batch->table, row);
    /* A range around many steps, such as an epoch, belongs to none of them. */
    return step && step_is_steady(step) &&
           (batch->table != TABLE_RANGE ||
            event->start + event->duration <= step->start + step->host_ns);
}

static void add_event(struct profile *profile, const struct batch *batch, enum diff_list list,
                      const char *name, const void *row)
{
    const struct event *event = row;
    struct interval *extent = &profile->extents[batch->worker];

    if (list != DIFF_RANGES && event->start < extent->first)
        extent->first = event->start;
    if (list != DIFF_RANGES && event->start + event->duration > extent->last)
        extent->last = event->start + event->duration;
    if (!counts(profile, batch, row))
        return;

    struct name_sums *sums = tally_at(profile->lists[list], batch->worker, TALLY_KEY(name));
    sums->count++;
    add_saturating(&sums->total_ns, event->duration);
}

static void add_batch(const struct batch *batch, void *data)
{
    struct profile *profile = data;
    struct run *run = profile->run;

    for (size_t i = 0; i < batch->count; i++) {
        if (batch->table == TABLE_GPU) {
            const struct gpu_row *work = &batch->gpu[i];
            if (!g_atomic_int_get(&profile->used_devices[work->device]))
                g_atomic_int_set(&profile->used_devices[work->device], 1);
            add_event(profile, batch, DIFF_KERNELS, names_gpu_work(run->names, work), work);
        } else if (batch->table == TABLE_CALL) {
            add_event(profile, batch, DIFF_CALLS, run_text(run, batch->call[i].name),
                      &batch->call[i]);
        } else if (range_is_annotation(&batch->range[i])) {
            add_event(profile, batch, DIFF_RANGES, names_range(run->names, &batch->range[i]),
                      &batch->range[i]);
        }
    }
}

static struct profile profile_run(struct run *run, const struct steps *steps)
{
    static const struct tally_type of_sums = {.size = sizeof(struct name_sums)};
    struct profile profile = {
        .run = run,
        .steps = steps,
        .extents = g_new(struct interval, run->workers),
        .used_devices = g_new0(int, run->devices->len),
    };

    for (enum diff_list list = 0; list < DIFF_LISTS; list++)
        profile.lists[list] = tally_new(&of_sums, TALLY_CAP, run->workers);
    for (unsigned i = 0; i < run->workers; i++)
        profile.extents[i] = (struct interval){TRACE_MAX_TIME, 0};
    run_scan(run, &(struct query){.events = CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS}, add_batch,
             &profile);
    for (guint i = 0; i < run->devices->len; i++)
        profile.has_gpu_times |= profile.used_devices[i];
    return profile;
}

static void profile_clear(struct profile *profile)
{
    for (enum diff_list list = 0; list < DIFF_LISTS; list++)
        tally_free(profile->lists[list]);
    g_free(profile->extents);
    g_free(profile->used_devices);
}

static int64_t elapsed_ns(const struct profile *profile)
{
    struct interval all = profile->extents[0];

    for (unsigned i = 1; i < profile->run->workers; i++)
        all = (struct interval){MIN(all.first, profile->extents[i].first),
                                MAX(all.last, profile->extents[i].last)};
    return MAX(all.last - all.first, 0);
}

static enum change change_of(const struct diff_row *row)
{
    if (!row->count[BEFORE] || !row->count[AFTER])
        return row->count[AFTER] ? CHANGE_APPEARED : CHANGE_GONE;
    if (fabs(row->ns[AFTER] - row->ns[BEFORE]) <= SAME_WITHIN * row->ns[BEFORE])
        return CHANGE_SAME;
    return row->ns[AFTER] > row->ns[BEFORE] ? CHANGE_SLOWER : CHANGE_FASTER;
}

static int greatest_change_first(const void *left, const void *right)
{
    const struct diff_row *a = left, *b = right;
    double first = fabs(a->ns[AFTER] - a->ns[BEFORE]), second = fabs(b->ns[AFTER] - b->ns[BEFORE]);

    return first != second ? (first < second) - (first > second) : strcmp(a->name, b->name);
}

/* Joins the two runs' lists by name, and adds each one's time to `totals`. */
static GArray *join_list(const struct diff *diff, const struct profile *profiles,
                         enum diff_list list, double *totals)
{
    GArray *rows = g_array_new(FALSE, TRUE, sizeof(struct diff_row));
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);

    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        struct tally *tally = profiles[side].lists[list];
        double divisor = diff->per_step ? diff->steady_steps[side] : 1;

        for (size_t i = tally_finish(tally); i-- > 0;) {
            const struct name_sums *sums = tally_value(tally, i);
            const char *name =
                tally_key(tally, i) ? tally_key(tally, i)->part[0].text : CATALOG_OTHER;
            guint place = GPOINTER_TO_UINT(g_hash_table_lookup(places, name));

            if (!place) {
                place = g_array_set_size(rows, rows->len + 1)->len;
                g_hash_table_insert(places, (char *)name, GUINT_TO_POINTER(place));
            }
            struct diff_row *row = &g_array_index(rows, struct diff_row, place - 1);
            row->name = name;
            row->ns[side] += sums->total_ns / divisor;
            row->count[side] += sums->count / divisor;
            row->change = change_of(row);
            totals[side] += sums->total_ns;
        }
        totals[side] /= divisor;
    }
    g_array_sort(rows, greatest_change_first);
    return rows;
}

static void summarise_steps(struct diff *diff, enum diff_side side, const struct steps *steps)
{
    double *slowest = &diff->measures[MEASURE_STEP][side];

    for (size_t i = 0; i < steps->process_count; i++) {
        diff->steady_steps[side] += steps->by_process[i].steady.count;
        diff->warmup_steps[side] += steps->by_process[i].warmup_count;
        *slowest = MAX(*slowest, steps->by_process[i].median_ns);
    }
}

/* "2 × NVIDIA H100, 1 × an unnamed GPU", in a fixed order. */
static char *describe_gpus(const struct profile *profile)
{
    const struct run *run = profile->run;
    g_autoptr(GList) names = NULL;
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < run->devices->len; i++) {
        string_id name = run_device(run, i)->row.name;
        if (profile->used_devices[i])
            names = g_list_prepend(names, (char *)(name ? run_text(run, name) : "unnamed GPU"));
    }
    names = g_list_sort(names, (GCompareFunc)g_strcmp0);

    unsigned count = 1;
    for (const GList *name = names; name; name = name->next, count++) {
        if (name->next && g_str_equal(name->data, name->next->data))
            continue;
        g_string_append_printf(text, "%s%u × %s", text->len ? ", " : "", count, (char *)name->data);
        count = 0;
    }
    return g_string_free(text, FALSE);
}

static const char *const side_names[] = {"BEFORE", "AFTER"};

#define DOUBT(diff, ...) g_ptr_array_add((diff)->doubts, g_strdup_printf(__VA_ARGS__))

static void doubt_hardware(struct diff *diff, const struct profile *profiles)
{
    g_autofree char *before = describe_gpus(&profiles[BEFORE]);
    g_autofree char *after = describe_gpus(&profiles[AFTER]);

    if (!*before != !*after)
        DOUBT(diff, "only %s has GPU times", side_names[!*before]);
    else if (!g_str_equal(before, after))
        DOUBT(diff, "the GPUs differ: %s before, and %s after", before, after);
    else if (strstr(before, "unnamed GPU"))
        run_warn(profiles[AFTER].run, "neither trace names its GPU, so they may differ");
}

static bool are_marked(const struct steps *steps)
{
    return steps->count && !steps->loop;
}

/* An edit may change what is inferred, so only markers are held to be alike. */
static void doubt_method(struct diff *diff, struct run *const *runs,
                         const struct steps *const *steps, bool whole_runs)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        if (!run_is_complete(runs[side]))
            DOUBT(diff, "%s is incomplete", side_names[side]);
        if (!diff->measures[diff->headline][side])
            DOUBT(diff, "%s has no time to compare", side_names[side]);
        if (!diff->steady_steps[side] && !whole_runs &&
            (are_marked(steps[BEFORE]) || are_marked(steps[AFTER])))
            DOUBT(diff, "%s has no whole steps after warm-up, so totals are compared instead",
                  side_names[side]);
    }
    if (diff->per_step && (are_marked(steps[BEFORE]) || are_marked(steps[AFTER])) &&
        !g_str_equal(steps[BEFORE]->definition, steps[AFTER]->definition))
        DOUBT(diff, "steps are %s before, but %s after", steps[BEFORE]->definition,
              steps[AFTER]->definition);
    if (run_process(runs[BEFORE], 0)->row.source != run_process(runs[AFTER], 0)->row.source)
        DOUBT(diff, "different profilers made the traces, and their overheads differ");
}

struct diff *diff_runs(struct run *const runs[DIFF_SIDES],
                       const struct steps *const steps[DIFF_SIDES], bool whole_runs)
{
    struct diff *diff = g_new0(struct diff, 1);
    struct profile profiles[DIFF_SIDES];

    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        summarise_steps(diff, side, steps[side]);
    diff->per_step = !whole_runs && diff->steady_steps[BEFORE] && diff->steady_steps[AFTER];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        profiles[side] = profile_run(runs[side], diff->per_step ? steps[side] : NULL);
        diff->measures[MEASURE_ELAPSED][side] = elapsed_ns(&profiles[side]);
    }

    diff->lists[DIFF_KERNELS] =
        join_list(diff, profiles, DIFF_KERNELS, diff->measures[MEASURE_GPU]);
    /* Work that was not recorded has neither gone nor appeared. */
    if (runs[BEFORE]->has_gpu_rows != runs[AFTER]->has_gpu_rows)
        g_array_set_size(diff->lists[DIFF_KERNELS], 0);
    diff->lists[DIFF_CALLS] = join_list(diff, profiles, DIFF_CALLS, diff->measures[MEASURE_CALLS]);
    diff->lists[DIFF_RANGES] = join_list(diff, profiles, DIFF_RANGES, (double[DIFF_SIDES]){0});

    bool have_gpu_times = profiles[BEFORE].has_gpu_times && profiles[AFTER].has_gpu_times;
    diff->headline = diff->per_step ? MEASURE_STEP : have_gpu_times ? MEASURE_GPU : MEASURE_ELAPSED;
    diff->doubts = g_ptr_array_new_with_free_func(g_free);
    doubt_hardware(diff, profiles);
    doubt_method(diff, runs, steps, whole_runs);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        profile_clear(&profiles[side]);
    return diff;
}

void diff_free(struct diff *diff)
{
    if (!diff)
        return;
    for (enum diff_list list = 0; list < DIFF_LISTS; list++)
        g_array_unref(diff->lists[list]);
    g_ptr_array_unref(diff->doubts);
    g_free(diff);
}

bool diff_exceeds(const struct diff *diff, enum diff_measure measure,
                  const struct threshold *threshold)
{
    const double *ns = diff->measures[measure];
    double rise = ns[AFTER] - ns[BEFORE];

    return ns[BEFORE] > 0 && rise > threshold->floor_ns &&
           100 * rise > threshold->percent * ns[BEFORE];
}

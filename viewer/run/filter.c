/* The selection, parsed, and the test of a row against it. */
#include <string.h>

#include "base/intervals.h"
#include "options/quantity.h"
#include "run/pattern.h"
#include "run/private.h"
#include "run/range_filter.h"

enum match {
    UNTESTED,
    REJECTED,
    SELECTED
};

struct filter {
    struct interval period;
    GArray *pids, *ranks, *device_numbers, *streams; /* intervals; NULL for all */
    char *device_uuid;
    char **range_patterns, **kernel_patterns;

    bool *by_device;
    uint8_t *by_kernel; /* enum match, by string id; filled in by whichever thread asks first */
    struct range_filter *ranges;
    uint8_t any_stream, any_kernel; /* enum match: the best that a row has had */
    GPtrArray *periods;             /* from run_narrow() */
};

static bool parse_time(const char *option, const char *text, int64_t *time, GError **error)
{
    if (!text || quantity_parse_time(text, true, time))
        return true;
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                "%s '%s' is not a time: give a number and a unit, such as 1.5s or 200ms", option,
                text);
    return false;
}

static bool parse_span(const char *text, struct interval *span)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    guint64 first, last;

    if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, INT64_MAX - 1, &first, NULL) ||
        !g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, first, INT64_MAX - 1, &last, NULL))
        return false;
    *span = (struct interval){(int64_t)first, (int64_t)last + 1};
    return true;
}

static bool parse_numbers(const char *option, const char *text, GArray **numbers, GError **error)
{
    if (!text)
        return true;

    g_auto(GStrv) parts = g_strsplit(text, ",", -1);
    struct interval span;
    *numbers = intervals_new();
    for (char **part = parts; *part && parse_span(g_strstrip(*part), &span); part++)
        g_array_append_val(*numbers, span);
    if (!parts[0] || (*numbers)->len != g_strv_length(parts)) {
        g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE,
                    "%s '%s' is not a list of numbers, such as 3 or 0,4-7", option, text);
        return false;
    }
    intervals_unite(*numbers);
    return true;
}

static bool is_listed(const GArray *numbers, int64_t number)
{
    return !numbers || intervals_find(numbers, number);
}

static bool parse_selection(struct filter *filter, const struct selection *selection,
                            GError **error)
{
    bool by_uuid = selection->devices && g_str_has_prefix(selection->devices, "GPU-");

    filter->period.last = INT64_MAX;
    filter->device_uuid = by_uuid ? g_strdup(selection->devices + strlen("GPU-")) : NULL;
    filter->range_patterns = g_strdupv(selection->ranges);
    filter->kernel_patterns = g_strdupv(selection->kernels);
    if (!parse_time("--from", selection->from, &filter->period.first, error) ||
        !parse_time("--to", selection->to, &filter->period.last, error) ||
        !parse_numbers("--process", selection->processes, &filter->pids, error) ||
        !parse_numbers("--rank", selection->ranks, &filter->ranks, error) ||
        !parse_numbers("--stream", selection->streams, &filter->streams, error) ||
        (!by_uuid &&
         !parse_numbers("--device", selection->devices, &filter->device_numbers, error)))
        return false;
    if (filter->period.first < filter->period.last)
        return true;
    g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, "--to must be later than --from");
    return false;
}

struct filter *filter_new(const struct selection *selection, GError **error)
{
    struct filter *filter = g_new0(struct filter, 1);

    if (parse_selection(filter, selection, error))
        return filter;
    filter_free(filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    g_clear_pointer(&filter->pids, g_array_unref);
    g_clear_pointer(&filter->ranks, g_array_unref);
    g_clear_pointer(&filter->device_numbers, g_array_unref);
    g_clear_pointer(&filter->streams, g_array_unref);
    g_free(filter->device_uuid);
    g_strfreev(filter->range_patterns);
    g_strfreev(filter->kernel_patterns);
    g_free(filter->by_device);
    g_free(filter->by_kernel);
    range_filter_free(filter->ranges);
    g_clear_pointer(&filter->periods, g_ptr_array_unref);
    g_free(filter);
}

bool filter_selects_process(const struct filter *filter, const struct process_row *row)
{
    return is_listed(filter->pids, row->pid) && is_listed(filter->ranks, row->rank);
}

struct interval filter_period(const struct filter *filter)
{
    return filter->period;
}

bool filter_looks_at_rows(const struct filter *filter)
{
    return filter->by_device || filter->streams || filter->by_kernel || filter->ranges ||
           filter->periods;
}

static bool resolve_devices(struct run *run, GError **error)
{
    struct filter *filter = run->filter;
    bool any = false;

    filter->by_device = g_new(bool, run->devices->len);
    for (guint i = 0; i < run->devices->len; i++) {
        const struct device_row *row = &run_device(run, i)->row;
        const char *uuid = run_text(run, row->uuid);

        uuid += g_str_has_prefix(uuid, "GPU-") ? strlen("GPU-") : 0;
        filter->by_device[i] = filter->device_uuid ? g_str_has_prefix(uuid, filter->device_uuid)
                                                   : is_listed(filter->device_numbers, row->device);
        any |= filter->by_device[i];
    }
    if (!any)
        g_set_error(error, RUN_ERROR, 0,
                    "no GPU in %s matches --device: 'cutrace summary' lists those in use",
                    run->name);
    return any;
}

bool filter_resolve(struct run *run, GError **error)
{
    struct filter *filter = run->filter;

    if ((filter->device_numbers || filter->device_uuid) && !resolve_devices(run, error))
        return false;
    if (filter->kernel_patterns)
        filter->by_kernel = g_new0(uint8_t, catalog_size(run->catalog, TABLE_STRING));
    if (filter->range_patterns)
        filter->ranges = range_filter_new(run, filter->range_patterns, error);
    run->filtered = filter_looks_at_rows(filter) || filter->pids || filter->ranks ||
                    filter->period.first || filter->period.last != INT64_MAX;
    return filter->ranges || !filter->range_patterns;
}

static bool note_match(uint8_t *best, bool selected)
{
    uint8_t match = selected ? SELECTED : REJECTED, seen = __atomic_load_n(best, __ATOMIC_RELAXED);

    while (seen < match && !__atomic_compare_exchange_n(best, &seen, match, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED))
        ;
    return selected;
}

void filter_warn_of_misses(struct run *run)
{
    const struct filter *filter = run->filter;

    if (filter->any_stream == REJECTED)
        run_warn(run, "no GPU work matches --stream: 'cutrace report cuda_gpu_trace' shows the "
                      "streams");
    else if (filter->any_kernel == REJECTED)
        run_warn(run,
                 "no kernel matches --kernel '%s': 'cutrace report cuda_gpu_kern_sum' lists them",
                 filter->kernel_patterns[0]);
}

static bool selects_stream(struct filter *filter, int64_t stream)
{
    return !filter->streams || note_match(&filter->any_stream, is_listed(filter->streams, stream));
}

static bool selects_kernel(const struct run *run, string_id name)
{
    struct filter *filter = run->filter;

    if (!filter->by_kernel || !name)
        return !filter->by_kernel;

    uint8_t match = __atomic_load_n(&filter->by_kernel[name], __ATOMIC_RELAXED);
    if (match == UNTESTED) {
        match = REJECTED;
        for (char **pattern = filter->kernel_patterns; *pattern; pattern++)
            if (pattern_matches_kernel(*pattern, names_demangled(run->names, name)) ||
                g_str_equal(*pattern, run_text(run, name)))
                match = SELECTED;
        __atomic_store_n(&filter->by_kernel[name], match, __ATOMIC_RELAXED);
    }
    return note_match(&filter->any_kernel, match == SELECTED);
}

static bool selects_device(const struct filter *filter, int64_t device)
{
    return !filter->by_device || (device >= 0 && filter->by_device[device]);
}

static bool selects_columns(const struct run *run, enum table table, const void *row)
{
    struct filter *filter = run->filter;
    const struct gpu_row *work = row;

    switch (table) {
    case TABLE_GPU:
        return selects_device(filter, work->device) && selects_stream(filter, work->stream) &&
               selects_kernel(run, work->kind == GPU_KERNEL ? work->name : 0);
    case TABLE_CALL:
        return selects_kernel(run, ((const struct call_row *)row)->kernel);
    case TABLE_POLL:
        return selects_kernel(run, 0);
    case TABLE_MEMORY:
        return selects_device(filter, ((const struct memory_row *)row)->device);
    default:
        return true;
    }
}

void run_narrow(struct run *run, GPtrArray *periods, struct interval extent)
{
    run->filter->periods = periods;
    run->filtered = true;
    run->start = MAX(run->start, extent.first);
    run->end = CLAMP(extent.last, run->start, run->end);
}

bool periods_hold(const GPtrArray *periods, const struct process *process, enum table table,
                  const void *row)
{
    const struct event *event = row;
    struct host_place place = {.time = event->start};

    event_host_place(table, row, &place);

    const struct interval *period = intervals_find(periods->pdata[process->index], place.time);
    return period && (table != TABLE_RANGE || event->start + event->duration <= period->last);
}

bool run_selects(const struct run *run, const struct process *process, enum table table,
                 const void *row)
{
    const struct filter *filter = run->filter;

    return event_overlaps(row, filter->period) && selects_columns(run, table, row) &&
           (!filter->periods || periods_hold(filter->periods, process, table, row)) &&
           (!filter->ranges || range_filter_selects(filter->ranges, process, table, row));
}

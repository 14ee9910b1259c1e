#include "commands/summary/summary.h"

#include <string.h>

#include "base/intervals.h"
#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"
#include "commands/advise/advise.h"
#include "commands/summary/summary_lines.h"
#include "run/events.h"

struct activity {
    int64_t count;
    GArray *extents; /* struct interval by window, of the work that began in or after it */
    struct coverage coverage;
};

struct summary_pass {
    struct run *run;
    struct summary *summary;
    struct tally *tallies[SUMMARY_LISTS];
    struct tally *launchers;
    struct product_pass *products; /* NULL if the run has none */
    GArray *windows; /* of all processes, united; empty if any was recorded throughout */

    GMutex lock; /* for the totals and these: */
    struct activity *by_device;
    struct activity *pooled; /* a device's own, until a second has work too */
    struct activity of_several;
};

static struct summary_sums *count_one(struct summary_sums *sums, int64_t duration)
{
    sums->count++;
    sums->timed_count++;
    add_saturating(&sums->total_ns, duration);
    return sums;
}

static inline struct summary_sums *count_in(struct summary_pass *pass, enum summary_list list,
                                            const struct batch *batch, const struct tally_key *key,
                                            int64_t duration)
{
    return count_one(tally_at(pass->tallies[list], batch->worker, key), duration);
}

static void sum_calls(struct summary_pass *pass, const struct batch *batch,
                      struct summary_totals *totals)
{
    const struct call_row *call = batch->call, *end = call + batch->count;
    struct tally *launches = pass->tallies[SUMMARY_LAUNCHES];
    struct names *names = pass->run->names;
    unsigned worker = batch->worker;

    /* Calls of one name come in stretches. */
    while (call < end) {
        const char *name = run_text(pass->run, call->name);
        struct summary_sums sums = {0};

        for (string_id id = call->name; call < end && call->name == id; call++) {
            bool failed = call_failed(call);

            count_one(&sums, call->duration)->failed_count += failed;
            if (call->kernel)
                count_one(
                    tally_at(launches, worker, TALLY_KEY(names_demangled(names, call->kernel))),
                    call->duration)
                    ->failed_count += failed;
            if (G_UNLIKELY(failed))
                count_in(pass, SUMMARY_FAILURES, batch,
                         TALLY_KEY(name, 0, call->result, call->flags & CALL_DRIVER),
                         call->duration);
        }
        add_fields_saturating(tally_at(pass->tallies[SUMMARY_CALLS], worker, TALLY_KEY(name)),
                              &sums, sizeof sums);
        add_saturating(&totals->cuda_api_total_ns, sums.total_ns);
        totals->failed_count += sums.failed_count;
    }
    totals->cuda_api_count = (int64_t)batch->count;
}

static void sum_polls(struct summary_pass *pass, const struct batch *batch,
                      struct summary_totals *totals)
{
    for (const struct poll_row *poll = batch->poll; poll < batch->poll + batch->count; poll++) {
        struct summary_sums *sums = tally_at(pass->tallies[SUMMARY_CALLS], batch->worker,
                                             TALLY_KEY(run_text(pass->run, poll->name)));
        int64_t count = poll_call_count(poll);

        sums->count += count;
        totals->cuda_api_count += count;
    }
}

static void sum_ranges(struct summary_pass *pass, const struct batch *batch,
                       struct summary_totals *totals)
{
    for (const struct range_row *range = batch->range; range < batch->range + batch->count;
         range++) {
        bool is_mark = range->style == RANGE_MARK;
        if (!is_mark && !range_is_annotation(range))
            continue;

        const char *domain = run_text_or_null(pass->run, range->domain);
        count_in(pass, is_mark ? SUMMARY_MARKS : SUMMARY_RANGES, batch,
                 TALLY_KEY(names_range(pass->run->names, range), domain), range->duration);
        totals->mark_count += is_mark;
        totals->range_count += !is_mark;
    }
}

static inline void sum_work(struct summary_pass *pass, const struct batch *batch,
                            const struct gpu_row *work, struct summary_totals *totals)
{
    struct summary_sums *sums =
        count_in(pass, work->kind == GPU_KERNEL ? SUMMARY_KERNELS : SUMMARY_COPIES, batch,
                 TALLY_KEY(names_gpu_work(pass->run->names, work)), work->duration);

    sums->timed_count -= !gpu_is_timed(work);
    if (work->kind == GPU_KERNEL) {
        totals->kernel_count++;
        add_saturating(&totals->kernel_total_ns, work->duration);
        return;
    }
    add_saturating(&sums->bytes, work->bytes);
    add_saturating(&sums->timed_bytes, gpu_is_timed(work) ? work->bytes : 0);
    if (work->kind == GPU_MEMCPY) {
        totals->memcpy_count++;
        add_saturating(&totals->memcpy_total_ns, work->duration);
        add_saturating(&totals->memcpy_bytes, work->bytes);
    } else {
        totals->memset_count++;
        add_saturating(&totals->memset_total_ns, work->duration);
    }
}

static GArray *shared_windows(const struct run *run)
{
    GArray *windows = intervals_new();

    for (guint i = 0; i < run->processes->len; i++) {
        const GArray *own = run_process(run, i)->windows;
        if (!own->len)
            return g_array_set_size(windows, 0);
        g_array_append_vals(windows, own->data, own->len);
    }
    intervals_unite(windows);
    return windows;
}

/* The last window to have opened by `time`, or else 0. */
static guint window_at(const GArray *windows, int64_t time)
{
    guint low = 0, high = windows->len;

    while (low + 1 < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(windows, struct interval, middle).first <= time)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static void extend(struct activity *activity, guint window, struct interval busy)
{
    if (!activity->extents)
        activity->extents = intervals_new();
    while (activity->extents->len <= window)
        g_array_append_vals(activity->extents, &(struct interval){INT64_MAX, INT64_MIN}, 1);

    struct interval *extent = &g_array_index(activity->extents, struct interval, window);
    extent->first = MIN(extent->first, busy.first);
    extent->last = MAX(extent->last, busy.last);
}

/* `busy` has been united. */
static void add_activity(struct activity *activity, const GArray *windows, const GArray *busy,
                         int64_t count, int64_t settled)
{
    const struct interval *intervals = (const struct interval *)busy->data;

    activity->count += count;
    if (!busy->len)
        return;
    if (windows->len <= 1)
        extend(activity, 0, (struct interval){intervals->first, intervals[busy->len - 1].last});
    for (guint i = 0; windows->len > 1 && i < busy->len; i++)
        extend(activity, window_at(windows, intervals[i].first), intervals[i]);
    coverage_add(&activity->coverage, intervals, busy->len, settled);
}

static void add_to_device(struct summary_pass *pass, struct activity *own, const GArray *busy,
                          int64_t count, int64_t settled)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pass->lock);
    const struct activity *sole = pass->pooled;

    if (!sole->count && sole != own)
        pass->pooled = own;
    if (pass->pooled != own && pass->pooled != &pass->of_several) {
        pass->of_several =
            (struct activity){sole->count, sole->extents ? g_array_copy(sole->extents) : NULL,
                              coverage_copy(&sole->coverage)};
        pass->pooled = &pass->of_several;
    }
    add_activity(own, pass->windows, busy, count, settled);
    if (pass->pooled != own)
        add_activity(pass->pooled, pass->windows, busy, count, settled);
}

/* Sums the batch's work on one device, and returns the next device that has any, or -1. */
static int64_t sum_device(struct summary_pass *pass, const struct batch *batch, int64_t device,
                          struct summary_totals *totals)
{
    g_autoptr(GArray) busy = g_array_set_size(intervals_new(), batch->count);
    struct interval *intervals = (struct interval *)busy->data;
    int64_t next = -1, count = 0;
    size_t timed = 0;

    for (const struct gpu_row *work = batch->gpu, *end = work + batch->count; work < end; work++) {
        if (work->device != device) {
            next = work->device > device && (next < 0 || work->device < next) ? work->device : next;
            continue;
        }
        sum_work(pass, batch, work, totals);
        count++;
        if (gpu_is_timed(work))
            intervals[timed++] = (struct interval){work->start, work->start + work->duration};
    }
    intervals_unite(g_array_set_size(busy, timed));
    if (count)
        add_to_device(pass, &pass->by_device[device], busy, count, batch->settled);
    return next;
}

static void add_totals(struct summary_totals *into, const struct summary_totals *from)
{
    add_fields_saturating(into, from, sizeof *into);
}

static void sum_batch(const struct batch *batch, void *data)
{
    struct summary_pass *pass = data;
    struct summary_totals totals = {0};

    if (batch->table == TABLE_CALL)
        sum_calls(pass, batch, &totals);
    else if (batch->table == TABLE_POLL)
        sum_polls(pass, batch, &totals);
    else if (batch->table == TABLE_RANGE)
        sum_ranges(pass, batch, &totals);
    else
        for (int64_t device = 0; device >= 0;)
            device = sum_device(pass, batch, device, &totals);

    totals.event_count = batch->table == TABLE_RANGE  ? totals.range_count
                         : batch->table == TABLE_POLL ? 0
                                                      : (int64_t)batch->count;
    launchers_add(pass->launchers, pass->run, batch);
    if (pass->products && batch->table == TABLE_GPU)
        product_pass_add(batch, pass->products);

    g_mutex_lock(&pass->lock);
    add_totals(&pass->summary->by_process[batch->process->index], &totals);
    g_mutex_unlock(&pass->lock);
}

static int compare_rows(const void *left, const void *right)
{
    const struct summary_row *a = left, *b = right;

    if (a->sums.total_ns != b->sums.total_ns)
        return a->sums.total_ns > b->sums.total_ns ? -1 : 1;
    if (a->sums.count != b->sums.count)
        return a->sums.count > b->sums.count ? -1 : 1;

    int order = strcmp(a->name, b->name);
    order = order ? order : g_strcmp0(a->detail, b->detail);
    return order ? order : compare_int64(a->code, b->code);
}

/* Names that the run could not keep apart are already one row, which the tally's own joins. */
static void add_other(GArray *rows, struct summary_row other)
{
    for (guint i = rows->len; i-- > 0;) {
        const struct summary_row *row = &g_array_index(rows, struct summary_row, i);
        if (!g_str_equal(row->name, CATALOG_OTHER))
            continue;
        add_fields_saturating(&other.sums, &row->sums, sizeof other.sums);
        g_array_remove_index_fast(rows, i);
    }
    g_array_append_val(rows, other);
}

static GArray *list_rows(struct summary_pass *pass, enum summary_list list)
{
    struct tally *tally = pass->tallies[list];
    size_t count = tally_finish(tally);
    GArray *rows = g_array_sized_new(FALSE, FALSE, sizeof(struct summary_row), count);

    for (size_t i = 0; i < count; i++) {
        const struct tally_key *key = tally_key(tally, i);
        struct summary_row row = {CATALOG_OTHER,
                                  .sums = *(struct summary_sums *)tally_value(tally, i)};

        if (!key) {
            run_warn(pass->run, "a list has over %d names; the rest are summed as " CATALOG_OTHER,
                     TALLY_CAP);
            add_other(rows, row);
            break;
        }
        row.name = key->part[0].text;
        row.code = key->part[2].number;
        row.detail = list == SUMMARY_FAILURES ? cuda_result_name(row.code, key->part[3].number)
                                              : key->part[1].text;
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

/* What the GPU did between two windows is unknown, so that time is no part of the span. */
static struct gpu_use finish_activity(struct activity *activity)
{
    g_autoptr(GArray) extents = activity->extents;
    int64_t first_start = 0, span_ns = 0, reached = INT64_MIN;

    for (guint i = 0; extents && i < extents->len; i++) {
        struct interval extent = g_array_index(extents, struct interval, i);
        if (extent.last <= reached)
            continue;
        first_start = reached == INT64_MIN ? extent.first : first_start;
        span_ns += extent.last - MAX(extent.first, reached);
        reached = extent.last;
    }
    return (struct gpu_use){activity->count, span_ns, coverage_finish(&activity->coverage),
                            first_start};
}

static void explain_missing_gpu_times(struct run *run, const struct summary *summary)
{
    bool launched = summary->lists[SUMMARY_LAUNCHES]->len;

    for (guint i = 0; i < summary->lists[SUMMARY_CALLS]->len; i++)
        launched |= strstr(g_array_index(summary->lists[SUMMARY_CALLS], struct summary_row, i).name,
                           "Launch") != NULL;
    if (!launched || run->has_gpu_rows || run->no_gpu_times)
        return;
    if (run_process(run, 0)->row.source == SOURCE_RECORDED)
        run_warn(run, "no GPU times: kernels were launched, but the trace has no GPU record; "
                      "'cutrace doctor' shows whether CUPTI can be used");
    else
        run_warn(run, "no GPU times: kernels were launched, but the profiler that made this trace "
                      "recorded no GPU work; profile again with CUDA activity on");
}

static struct product_pass *begin_products(struct input *input)
{
    if (!run_has_products(input->run))
        return NULL;

    const struct steps *steps = input_measured_steps(input);
    return product_pass_new(input->run, steps_slowest(steps) ? steps : NULL, NULL);
}

static struct advice *sum_and_advise(struct input *input, struct summary_pass *pass)
{
    struct advice_request request = {input_attribution(input),
                                     CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS | POLL_EVENTS,
                                     sum_batch, .data = pass};

    /* Timing the steps can show the last to be partial, which the memory's growth goes by. */
    request.steps = input_path_steps(input);
    request.memory = input_memory(input);
    request.periods = input_judged_periods(input);
    pass->products = begin_products(input);
    pass->pooled = &pass->of_several;
    g_mutex_init(&pass->lock);

    struct advice *advice = advise(input->run, &request);
    g_mutex_clear(&pass->lock);
    return advice;
}

struct summary *summarise_and_advise(struct input *input)
{
    struct run *run = input->run;
    static const struct tally_type sums = {.size = sizeof(struct summary_sums)};
    struct summary *summary = g_new0(struct summary, 1);
    g_autofree struct activity *by_device = g_new0(struct activity, run->devices->len);
    g_autoptr(Tally) launchers = launchers_new(run);
    g_autoptr(GArray) windows = shared_windows(run);
    struct summary_pass pass = {run, summary, .launchers = launchers, .windows = windows,
                                .by_device = by_device};

    summary->by_process = g_new0(struct summary_totals, run->processes->len);
    summary->by_device = g_new0(struct gpu_use, run->devices->len);
    for (enum summary_list list = 0; list < SUMMARY_LISTS; list++)
        pass.tallies[list] = tally_new(&sums, TALLY_CAP, run->workers);
    summary->advice = sum_and_advise(input, &pass);
    if (pass.products)
        summary->products = product_pass_finish(pass.products);

    for (enum summary_list list = 0; list < SUMMARY_LISTS; list++) {
        summary->lists[list] = list_rows(&pass, list);
        tally_free(pass.tallies[list]);
    }
    for (guint i = 0; i < run->processes->len; i++) {
        summary->by_process[i].dropped_count = run_process(run, i)->dropped_count;
        add_totals(&summary->totals, &summary->by_process[i]);
    }
    for (guint i = 0; i < run->devices->len; i++)
        summary->by_device[i] = finish_activity(&by_device[i]);
    summary->gpu = pass.pooled == &pass.of_several ? finish_activity(pass.pooled)
                                                   : summary->by_device[pass.pooled - by_device];
    launchers_name_lines(launchers, run, input_attribution(input), summary);
    explain_missing_gpu_times(run, summary);
    return summary;
}

void summary_free(struct summary *summary)
{
    if (!summary)
        return;
    for (enum summary_list list = 0; list < SUMMARY_LISTS; list++)
        g_array_unref(summary->lists[list]);
    advice_free(summary->advice);
    g_free(summary->by_process);
    g_free(summary->by_device);
    g_free(summary);
}

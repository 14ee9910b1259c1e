#include "reports/ranks/ranks.h"

#include <inttypes.h>

#include "analysis/kernel_class.h"
#include "analysis/ranks_present.h"
#include "base/intervals.h"
#include "base/order.h"
#include "base/stats.h"
#include "base/tally.h"
#include "base/units.h"
#include "reports/ranks/collective_match.h"

enum {
    KERNEL_PROCESS_CAP = 4 * TALLY_CAP,

    /* What it takes to name a straggler. */
    LEAST_MATCHED_PERCENT = 80,
    LEAST_TIMES_LAST = 3,
    LEAST_LATE_PERCENT = 1, /* of its GPU span */
    LEAD_OVER_NEXT = 2,     /* times as late as any other rank */
};

/* Where each of a process's unions ends so far. */
struct frontiers {
    int64_t first_start, busy, compute, collective, kernel;
    int64_t kernel_ns, unrecorded_ns, unselected_ns;
};

/* Adds work, which comes in order of start, to a union. */
static void extend(int64_t *frontier, int64_t *length, const struct gpu_row *work)
{
    int64_t end = work->start + work->duration;

    *length += MAX(end - MAX(work->start, *frontier), 0);
    *frontier = MAX(*frontier, end);
}

/* `unselected_until` is the end of the work on its GPU that the filters have left out so far. */
static void add_work(struct rank_figures *figures, struct frontiers *frontiers,
                     const struct item *item, enum kernel_class class, int64_t unselected_until)
{
    const struct gpu_row *work = item->gpu;
    const struct interval *window = intervals_find(item->process->windows, work->start);

    figures->gpu_count++;
    figures->collective_count += kernel_communicates(class);
    if (!gpu_is_timed(work))
        return;
    if (!frontiers->busy)
        frontiers->first_start = work->start;
    else if (window && window->first > frontiers->busy)
        frontiers->unrecorded_ns += work->start - frontiers->busy;
    else if (unselected_until > frontiers->busy)
        frontiers->unselected_ns += MAX(work->start - frontiers->busy, 0);
    extend(&frontiers->busy, &figures->busy_ns, work);
    figures->recorded_ns = frontiers->busy - frontiers->first_start - frontiers->unrecorded_ns;
    figures->span_ns = figures->recorded_ns - frontiers->unselected_ns;
    if (class == KERNEL_COPY)
        return;
    if (kernel_communicates(class))
        extend(&frontiers->collective, &figures->collective_ns, work);
    else
        extend(&frontiers->compute, &figures->compute_ns, work);
    extend(&frontiers->kernel, &frontiers->kernel_ns, work);
    figures->exposed_ns = frontiers->kernel_ns - figures->compute_ns;
}

static void sweep(struct run *run, struct ranks *ranks, struct tally *kernels)
{
    bool can_match = ranks->world_size > 1 && ranks->present_count == ranks->world_size;
    struct collective_matcher *matcher = can_match ? collective_matcher_new(run, ranks) : NULL;
    g_autofree struct frontiers *frontiers = g_new0(struct frontiers, run->processes->len);
    g_autoptr(KernelClasses) classes = kernel_classes_new(run);
    g_autofree int64_t *unselected_until = g_new0(int64_t, run->devices->len);
    g_autoptr(Cursor) cursor = cursor_open(run, &(struct query){.context = GPU_EVENTS});

    for (const struct item *item; (item = cursor_next(cursor));) {
        const struct gpu_row *work = item->gpu;
        int64_t *until = &unselected_until[work->device];
        if (run->filtered && !run_selects(run, item->process, TABLE_GPU, work)) {
            *until = MAX(*until, work->start + work->duration);
            continue;
        }

        enum kernel_class class = kernel_class_of(classes, work);
        size_t index = item->process->index;
        add_work(&ranks->by_process[index], &frontiers[index], item, class, *until);
        if (!kernel_communicates(class))
            add_saturating(tally_at(kernels, 0, TALLY_KEY(names_gpu_work(run->names, work), index)),
                           work->duration);
        else if (matcher)
            collective_matcher_add(matcher, item);
    }
    collective_matcher_free(matcher);
}

/* Among the processes that used a GPU. */
static struct uneven_kernel spread_of(const struct run *run, const struct ranks *ranks,
                                      const struct tally *kernels, const char *name)
{
    struct uneven_kernel kernel = {.name = name};

    for (guint i = 0; i < run->processes->len; i++) {
        const int64_t *found = tally_find(kernels, TALLY_KEY(name, i));
        int64_t total = found ? *found : 0;

        if (!ranks->by_process[i].gpu_count)
            continue;
        if (!kernel.least || total < kernel.min_ns) {
            kernel.min_ns = total;
            kernel.least = run_process(run, i);
        }
        if (!kernel.most || total > kernel.max_ns) {
            kernel.max_ns = total;
            kernel.most = run_process(run, i);
        }
    }
    return kernel;
}

static int most_uneven_first(const void *left, const void *right)
{
    const struct uneven_kernel *a = left, *b = right;
    int64_t first = a->max_ns - a->min_ns, second = b->max_ns - b->min_ns;

    return compare_int64(second, first) ?: g_strcmp0(a->name, b->name);
}

static void find_uneven(struct run *run, struct ranks *ranks, struct tally *kernels)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    size_t count = tally_finish(kernels);

    if (count && !tally_key(kernels, count - 1)) {
        run_warn(run, "there are too many kernels and ranks to compare kernel by kernel: choose "
                      "fewer with --kernel or --rank");
        return;
    }
    for (size_t row = 0; row < count; row++) {
        const char *name = tally_key(kernels, row)->part[0].text;
        if (!g_hash_table_add(seen, (char *)name))
            continue;

        struct uneven_kernel kernel = spread_of(run, ranks, kernels, name);
        if (kernel.max_ns > kernel.min_ns)
            g_array_append_val(ranks->uneven, kernel);
    }
    g_array_sort(ranks->uneven, most_uneven_first);
}

/* NULL if the evidence is enough to judge by. */
static char *why_not_judged(const struct ranks *ranks, const GArray *missing)
{
    g_autofree char *absent = ranks_format(missing);

    if (!ranks->present_count)
        return g_strdup("the processes have no ranks");
    if (!ranks->world_size)
        return g_strdup("the trace does not say how many ranks the job has");
    if (ranks->world_size == 1)
        return g_strdup("the job has only one rank");
    if (missing->len)
        return g_strdup_printf("only %" PRId64 " of the job's %" PRId64
                               " ranks %s here, and all may be waiting for one that is not (%s)",
                               ranks->present_count, ranks->world_size,
                               ranks->present_count == 1 ? "is" : "are", absent);
    if (!ranks->matchable_count)
        return g_strdup("there is no timed collective in which every rank waits for all others");
    if (percent_of(ranks->matched_by_number, ranks->numbered_count) >= LEAST_MATCHED_PERCENT)
        return NULL;
    if (ranks->numbered_count == ranks->matchable_count)
        return g_strdup_printf("only %s of %s collectives are in the trace of each of their ranks, "
                               "which were recorded at different times or lost events",
                               human_count(ranks->matched_count).text,
                               human_count(ranks->matchable_count).text);
    if (percent_of(ranks->matched_count, ranks->matchable_count) < LEAST_MATCHED_PERCENT)
        return g_strdup_printf(
            "only %s of %s collectives overlap and end within %s on every rank; the ranks may be "
            "in separate "
            "groups or recorded at different times, or their hosts' clocks may disagree",
            human_count(ranks->matched_count).text, human_count(ranks->matchable_count).text,
            human_duration(MATCH_TOLERANCE_NS).text);
    return NULL;
}

/* A rank that is held up in one group comes late to its next, through no fault of its own. */
static int64_t own_delay(const struct ranks *ranks, size_t process)
{
    const struct rank_figures *figures = &ranks->by_process[process];

    return MAX(figures->late_ns - (ranks->has_subgroups ? figures->wait_ns : 0), 0);
}

/* One delay is counted in each of a rank's groups, so with those it is taken from the waits. */
static int64_t delay_to_median_rank(const struct run *run, const struct ranks *ranks,
                                    size_t process)
{
    g_autoptr(GArray) waits = g_array_new(FALSE, FALSE, sizeof(int64_t));

    if (!ranks->has_subgroups)
        return ranks->by_process[process].late_ns;
    for (guint i = 0; i < run->processes->len; i++)
        if (ranks->by_process[i].collective_count)
            g_array_append_val(waits, ranks->by_process[i].wait_ns);
    g_array_sort(waits, compare_int64_items);
    return MAX(g_array_index(waits, int64_t, waits->len / 2) - ranks->by_process[process].wait_ns,
               0);
}

static char *name_straggler(const struct run *run, struct ranks *ranks)
{
    size_t latest = 0;
    int64_t next_late_ns = 0;

    for (size_t i = 1; i < run->processes->len; i++) {
        next_late_ns = MAX(next_late_ns, MIN(own_delay(ranks, i), own_delay(ranks, latest)));
        latest = own_delay(ranks, i) > own_delay(ranks, latest) ? i : latest;
    }

    int64_t delay_ns = delay_to_median_rank(run, ranks, latest);
    const struct rank_figures *worst = &ranks->by_process[latest];
    struct human matched = human_count(ranks->matched_count);
    if (percent_of(delay_ns, worst->recorded_ns) < LEAST_LATE_PERCENT)
        return g_strdup_printf("No straggler: the ranks arrive together at the %s matched "
                               "collectives.",
                               matched.text);
    if (own_delay(ranks, latest) / LEAD_OVER_NEXT < next_late_ns ||
        worst->late_count < LEAST_TIMES_LAST)
        return g_strdup_printf("No straggler: ranks arrive late at the %s matched collectives, "
                               "but no one rank does so consistently.",
                               matched.text);

    ranks->straggler = run_process(run, latest);
    return g_strdup_printf("The straggler is %s: it came last to %s of %s matched collectives, and "
                           "kept the median rank waiting for %s, %s of the time.",
                           ranks->straggler->label, human_count(worst->late_count).text,
                           matched.text, human_duration(delay_ns).text,
                           human_percent(percent_of(delay_ns, worst->recorded_ns)).text);
}

struct ranks *ranks_compare(struct run *run)
{
    static const struct tally_type one_sum = {.size = sizeof(int64_t)};
    struct ranks *ranks =
        g_malloc0(sizeof *ranks + run->processes->len * sizeof *ranks->by_process);
    g_autoptr(Tally) kernels = tally_new(&one_sum, KERNEL_PROCESS_CAP, 1);
    struct ranks_present present = ranks_present(run);
    g_autoptr(GArray) missing = present.missing;

    ranks->world_size = present.world_size;
    ranks->present_count = present.present_count;
    ranks->uneven = g_array_new(FALSE, FALSE, sizeof(struct uneven_kernel));
    sweep(run, ranks, kernels);
    find_uneven(run, ranks, kernels);

    g_autofree char *reason = why_not_judged(ranks, missing);
    ranks->has_waits = !reason;
    ranks->verdict = reason ? g_strdup_printf("No straggler can be named: %s.", reason)
                            : name_straggler(run, ranks);
    return ranks;
}

void ranks_free(struct ranks *ranks)
{
    if (!ranks)
        return;
    g_array_unref(ranks->uneven);
    g_free(ranks->verdict);
    g_free(ranks);
}

#include "commands/hang/hang_progress.h"

#include "analysis/collective_kind.h"
#include "analysis/kernel_class.h"

/* Best first: NCCL's ranges count its calls, and a launch is known even if its kernel never ends.
 */
enum nccl_source {
    NCCL_RANGES,
    NCCL_LAUNCHES,
    NCCL_KERNELS,
    NCCL_SOURCES
};

struct launch_count {
    int64_t count, last_start;
    string_id last_name;
};

struct progress_sums {
    struct launch_count nccl[NCCL_SOURCES], kernels;
    int64_t untimed_count;
    struct call_row untimed; /* the launch of the oldest */
};

struct counter {
    const struct run *run;
    struct kernel_classes *classes;
    struct progress_sums *sums; /* by process, then worker */
};

static void add_count(struct launch_count *into, struct launch_count more)
{
    into->count += more.count;
    if (more.count && more.last_start >= into->last_start) {
        into->last_start = more.last_start;
        into->last_name = more.last_name;
    }
}

static void add_untimed(struct progress_sums *into, int64_t count, const struct call_row *launch)
{
    into->untimed_count += count;
    if (launch->name && (!into->untimed.name || launch->start < into->untimed.start))
        into->untimed = *launch;
}

static bool is_nccl_kernel(const struct counter *counter, string_id name)
{
    struct gpu_row work = {.kind = GPU_KERNEL, .name = name};

    return name && kernel_class_of(counter->classes, &work) == KERNEL_NCCL;
}

/* NCCL also has ranges for groups and for setting up, which are not collectives. */
static bool is_nccl_call(const struct run *run, const struct range_row *range)
{
    return range->domain && g_str_equal(run_text(run, range->domain), NCCL_DOMAIN) &&
           collective_kind_of_name(run_text(run, range->name));
}

static void count_work(const struct counter *counter, struct progress_sums *sums,
                       const struct gpu_row *work)
{
    if (is_nccl_kernel(counter, work->name))
        add_count(&sums->nccl[NCCL_KERNELS], (struct launch_count){1, work->start, work->name});
    if (!gpu_is_timed(work))
        add_untimed(sums, 1,
                    &(struct call_row){.start = work->launch_start,
                                       .name = work->launch_call,
                                       .site = work->site,
                                       .kernel = work->name});
}

static void count_call(const struct counter *counter, struct progress_sums *sums,
                       const struct call_row *call)
{
    struct launch_count one = {1, call->start, call->kernel};

    if (!call->kernel || call->flags & CALL_CAPTURED || call_failed(call))
        return;
    add_count(&sums->kernels, one);
    if (is_nccl_kernel(counter, call->kernel))
        add_count(&sums->nccl[NCCL_LAUNCHES], one);
}

static void count_batch(const struct batch *batch, void *data)
{
    const struct counter *counter = data;
    struct progress_sums *sums =
        &counter->sums[batch->process->index * counter->run->workers + batch->worker];

    for (size_t i = 0; i < batch->count; i++) {
        if (batch->table == TABLE_GPU)
            count_work(counter, sums, &batch->gpu[i]);
        else if (batch->table == TABLE_CALL)
            count_call(counter, sums, &batch->call[i]);
        else if (batch->table == TABLE_RANGE && is_nccl_call(counter->run, &batch->range[i]))
            add_count(&sums->nccl[NCCL_RANGES],
                      (struct launch_count){1, batch->range[i].start, batch->range[i].name});
    }
}

/* Leaves the sums of all workers in the first one's. */
static void merge_workers(struct progress_sums *sums, unsigned workers)
{
    for (unsigned worker = 1; worker < workers; worker++) {
        for (enum nccl_source source = 0; source < NCCL_SOURCES; source++)
            add_count(&sums->nccl[source], sums[worker].nccl[source]);
        add_count(&sums->kernels, sums[worker].kernels);
        add_untimed(sums, sums[worker].untimed_count, &sums[worker].untimed);
    }
}

static void fill_in(struct hang_process *own, const struct run *run, const struct process *process,
                    struct progress_sums *sums, enum nccl_source source)
{
    const struct checkpoint_row *checkpoint = &process->checkpoint;

    add_untimed(sums, CLAMP(checkpoint->awaited_launches, 0, TRACE_MAX_TIME),
                &(struct call_row){.start = checkpoint->awaited_start,
                                   .name = checkpoint->awaited_call,
                                   .site = checkpoint->awaited_site,
                                   .kernel = checkpoint->awaited_kernel});
    own->unfinished_count = sums->untimed_count;
    own->unfinished = sums->untimed;
    own->last_kernel = sums->kernels.last_name;
    if (source == NCCL_SOURCES)
        return;

    const struct collective_kind *kind =
        collective_kind_of_name(names_demangled(run->names, sums->nccl[source].last_name));
    own->nccl_count = sums->nccl[source].count;
    own->last_nccl = kind ? kind->name : NULL;
}

void hang_count_progress(struct hang *hang, struct run *run)
{
    static const char *const source_names[NCCL_SOURCES + 1] = {"ranges", "launches", "kernels"};
    g_autoptr(KernelClasses) classes = kernel_classes_new(run);
    g_autofree struct progress_sums *sums =
        g_new0(struct progress_sums, (size_t)run->processes->len * run->workers);
    enum nccl_source best = NCCL_SOURCES;

    run_scan(run, &(struct query){.events = CALL_EVENTS | GPU_EVENTS | RANGE_EVENTS}, count_batch,
             &(struct counter){run, classes, sums});
    for (size_t i = 0; i < run->processes->len; i++) {
        merge_workers(&sums[i * run->workers], run->workers);
        for (enum nccl_source source = 0; source < best; source++)
            best = sums[i * run->workers].nccl[source].count ? source : best;
    }
    for (size_t i = 0; i < run->processes->len; i++)
        fill_in(&hang->by_process[i], run, run_process(run, i), &sums[i * run->workers], best);
    hang->nccl_source = source_names[best];
}

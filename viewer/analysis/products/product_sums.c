#include "analysis/products/product_sums.h"

#include <math.h>

#include "analysis/products/product.h"

struct worker_sums {
    struct product_sums products;
    int64_t kernel_ns;
};

struct product_pass {
    const struct run *run;
    const struct steps *steps;
    const struct peaks **peaks; /* by device */
    struct worker_sums *by_worker;
    struct tally *by_place, *gpus; /* the latter by process and device */
};

void product_sums_add(struct product_sums *sums, const struct product_sums *more)
{
    sums->count += more->count;
    add_saturating(&sums->total_ns, more->total_ns);
    sums->flops += more->flops;
    sums->timed_flops += more->timed_flops;
    sums->ideal_ns += more->ideal_ns;
    sums->unrated_count += more->unrated_count;
}

static void merge_sums(void *into, const void *from)
{
    product_sums_add(into, from);
}

const struct tally_type tally_of_product_sums = {sizeof(struct product_sums), .merge = merge_sums};

double product_sums_tflops(const struct product_sums *sums, double nanoseconds)
{
    return sums->timed_flops / nanoseconds / 1e3;
}

double product_sums_peak_percent(const struct product_sums *sums, double nanoseconds)
{
    return sums->unrated_count || !sums->count ? NAN : 100 * sums->ideal_ns / nanoseconds;
}

static struct product_sums sums_of(const struct product_pass *pass, const struct gpu_row *work)
{
    const struct product_row *product = catalog_product(pass->run->catalog, work->product);
    double peak = peak_flops_per_ns(pass->peaks[work->device], product->type);
    struct product_sums sums = {.total_ns = work->duration};

    if (product->flags & PRODUCT_CONTINUED)
        return sums;
    sums.count = 1;
    sums.flops = product_flops(product);
    sums.timed_flops = gpu_is_timed(work) ? sums.flops : 0;
    sums.ideal_ns = peak ? sums.timed_flops / peak : 0;
    sums.unrated_count = !peak;
    return sums;
}

/* `latest` is the step of the row before, which most often is this one's too. */
static bool is_counted(const struct product_pass *pass, const struct process *process,
                       const struct gpu_row *work, const struct step **latest)
{
    const struct step *step = *latest;

    if (work->kind != GPU_KERNEL || !pass->steps)
        return work->kind == GPU_KERNEL;
    if (!step || !work->launch_call || work->launch_start < step->start ||
        work->launch_start >= step->start + step->host_ns)
        *latest = step = steps_holding(pass->steps, process, TABLE_GPU, work);
    return step && step_is_steady(step);
}

void product_pass_add(const struct batch *batch, void *data)
{
    const struct product_pass *pass = data;
    struct worker_sums own = pass->by_worker[batch->worker];
    const struct step *step = NULL;
    int64_t last_device = -1;

    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++) {
        if (!is_counted(pass, batch->process, work, &step))
            continue;
        add_saturating(&own.kernel_ns, work->duration);
        if (!work->product)
            continue;

        struct product_sums sums = sums_of(pass, work);
        product_sums_add(&own.products, &sums);
        if (work->device != last_device)
            tally_at(pass->gpus, batch->worker, TALLY_KEY(batch->process->index, work->device));
        last_device = work->device;
        if (pass->by_place)
            product_sums_add(
                tally_at(pass->by_place, batch->worker,
                         TALLY_KEY(work->product, work->site, work->capture_site, work->device)),
                &sums);
    }
    pass->by_worker[batch->worker] = own;
}

static void count_processes(const struct product_pass *pass, struct product_totals *totals)
{
    g_autofree bool *is_seen = g_new0(bool, pass->run->processes->len);

    totals->gpu_count = (int64_t)tally_finish(pass->gpus);
    for (int64_t i = 0; i < totals->gpu_count && tally_key(pass->gpus, i); i++) {
        int64_t process = tally_key(pass->gpus, i)->part[0].number;

        if (is_seen[process])
            continue;
        is_seen[process] = true;
        totals->process_count++;
        if (pass->steps) {
            totals->step_count += pass->steps->by_process[process].steady.count;
            add_saturating(&totals->step_ns, pass->steps->by_process[process].steady.total);
        }
    }
}

struct product_pass *product_pass_new(const struct run *run, const struct steps *steps,
                                      struct tally *by_place)
{
    static const struct tally_type presence = {.size = sizeof(int64_t)};
    struct product_pass *pass = g_new(struct product_pass, 1);

    *pass = (struct product_pass){run,
                                  steps,
                                  g_new(const struct peaks *, run->devices->len),
                                  g_new0(struct worker_sums, run->workers),
                                  by_place,
                                  tally_new(&presence, TALLY_CAP, run->workers)};
    for (guint i = 0; i < run->devices->len; i++)
        pass->peaks[i] = peaks_of(run, i);
    return pass;
}

struct product_totals product_pass_finish(struct product_pass *pass)
{
    struct product_totals totals = {0};

    for (unsigned i = 0; i < pass->run->workers; i++) {
        product_sums_add(&totals.products, &pass->by_worker[i].products);
        add_saturating(&totals.kernel_ns, pass->by_worker[i].kernel_ns);
    }
    count_processes(pass, &totals);
    tally_free(pass->gpus);
    g_free(pass->by_worker);
    g_free(pass->peaks);
    g_free(pass);
    return totals;
}

struct product_totals sum_products(struct run *run, struct tally *by_place)
{
    struct product_pass *pass = product_pass_new(run, NULL, by_place);

    run_scan(run, &(struct query){.events = GPU_EVENTS}, product_pass_add, pass);
    return product_pass_finish(pass);
}

#include "base/progress.h"
#include "base/units.h"
#include "run/private.h"

enum {
    CATALOG_TABLE_BYTES = 24 << 20,
};

static void device_clear(void *data)
{
    g_free(((struct device *)data)->label);
}

static struct run *run_new(const struct selection *selection)
{
    struct run *run = g_new0(struct run, 1);

    run->catalog = catalog_new(CATALOG_TABLE_BYTES);
    run->processes = g_ptr_array_new_with_free_func((GDestroyNotify)process_free);
    run->devices = g_array_new(FALSE, FALSE, sizeof(struct device));
    g_array_set_clear_func(run->devices, device_clear);
    run->notices = g_ptr_array_new();
    run->workers = MIN(g_get_num_processors(), MAX_WORKERS);
    run->blocks = g_array_new(FALSE, FALSE, sizeof(struct run_block));
    run->symbols = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    run->warning_log = warning_log_new();
    run->keep_counters = selection->keep_counters;
    run->thins_work = selection->kernels || selection->streams;
    run->collectives = selection->collectives;
    run->tail = selection->tail;
    return run;
}

static void load_processes(struct run *run)
{
    struct progress progress = progress_begin("Opening", run->processes->len);

    run->start = INT64_MAX;
    for (guint i = 0; i < run->processes->len; i++) {
        struct process *process = run->processes->pdata[i];
        facts_load(run, process);
        run->start = MIN(run->start, process->start);
        run->end = MAX(run->end, process->end);
        progress_update(&progress, i);
    }
    progress_end(&progress);
}

static void narrow_to_period(struct run *run)
{
    struct interval period = filter_period(run->filter);

    if (period.first > run->end || period.last <= run->start)
        run_warn(run, "--from and --to select nothing: the trace runs from %s to %s",
                 human_duration(run->start).text, human_duration(run->end).text);
    run->start = CLAMP(run->start, period.first, period.last);
    run->end = CLAMP(run->end, period.first, period.last);
}

static bool load(struct run *run, GError **error)
{
    load_processes(run);
    narrow_to_period(run);
    run->names = names_new(run->catalog, run->keep_counters);
    devices_assemble(run);
    blocks_index(run);
    return filter_resolve(run, error);
}

struct run *run_open(char *const *paths, const struct selection *selection, GError **error)
{
    g_autoptr(Run) run = run_new(selection);

    run->filter = filter_new(selection, error);

    g_autoptr(GPtrArray) files = run->filter ? locate_files(run, paths, error) : NULL;
    if (!files || !processes_assemble(run, files, selection, error))
        return NULL;
    return load(run, error) ? g_steal_pointer(&run) : NULL;
}

static void move_origin_back(struct run *run, int64_t origin)
{
    struct process *process = run->processes->pdata[0];
    int64_t earlier = MAX(run->origin - origin, 0);

    run->origin -= earlier;
    process->shift += earlier;
    process->start += earlier;
    process->end += earlier;
}

struct run *run_open_process(const struct run *whole, const struct process *process,
                             const struct selection *selection, GError **error)
{
    g_autoptr(Run) run = run_new(selection);

    run->name = g_strdup(process->label);
    run->tail = whole->tail;
    run->filter = filter_new(selection, error);
    if (!run->filter || !processes_copy_one(run, whole, process, error))
        return NULL;
    if (selection->from || selection->to)
        move_origin_back(run, whole->origin);
    return load(run, error) ? g_steal_pointer(&run) : NULL;
}

void run_close(struct run *run)
{
    if (!run)
        return;
    warning_log_free(run->warning_log);
    filter_free(run->filter);
    g_hash_table_unref(run->symbols);
    g_array_unref(run->blocks);
    g_ptr_array_unref(run->notices);
    g_array_unref(run->devices);
    g_ptr_array_unref(run->processes);
    names_free(run->names);
    catalog_free(run->catalog);
    g_free(run->name);
    g_free(run);
}

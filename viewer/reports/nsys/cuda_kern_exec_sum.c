#include "cli/listing.h"
#include "run/events.h"

enum phase {
    PHASE_TOTAL,
    PHASE_CALL,
    PHASE_QUEUE,
    PHASE_KERNEL,
    PHASES
};

struct launches {
    struct stats phases[PHASES];
};

/* What a key has beside the kernel's name, its range and the thread. */
union launcher {
    struct {
        uint32_t call;
        uint16_t device, process;
    };
    int64_t packed;
};

struct exec_pass {
    struct kernel_naming *naming;
    struct tally *tally;
    int64_t unlaunched_count;
};

static void merge_launches(void *into, const void *from)
{
    for (enum phase phase = 0; phase < PHASES; phase++)
        stats_merge(&((struct launches *)into)->phases[phase],
                    &((const struct launches *)from)->phases[phase]);
}

static void clear_launches(void *value)
{
    for (enum phase phase = 0; phase < PHASES; phase++)
        stats_clear(&((struct launches *)value)->phases[phase]);
}

static void add_launch(struct stats *phases, const struct gpu_row *work)
{
    int64_t call_end = work->launch_start + work->launch_duration;

    stats_add(&phases[PHASE_CALL], work->launch_duration);
    if (!gpu_is_timed(work))
        return;
    stats_add(&phases[PHASE_TOTAL],
              MAX(call_end, work->start + work->duration) - work->launch_start);
    stats_add(&phases[PHASE_KERNEL], work->duration);
    if (work->start > call_end)
        stats_add(&phases[PHASE_QUEUE], work->start - call_end);
}

static void sum_batch(const struct batch *batch, void *data)
{
    struct exec_pass *pass = data;

    for (const struct gpu_row *work = batch->gpu; work < batch->gpu + batch->count; work++) {
        if (work->kind != GPU_KERNEL)
            continue;
        if (!work->launch_call) {
            __atomic_add_fetch(&pass->unlaunched_count, 1, __ATOMIC_RELAXED);
            continue;
        }

        union launcher launcher = {{work->launch_call, work->device, batch->process->index}};
        struct launches *launches = tally_at(pass->tally, batch->worker,
                                             TALLY_KEY(kernel_naming_name(pass->naming, work),
                                                       kernel_naming_range(pass->naming, work),
                                                       launcher.packed, work->launch_thread));
        add_launch(launches->phases, work);
    }
}

static void add_row(struct sheet *sheet, const struct run *run, struct kernel_naming *naming,
                    const struct listed *row)
{
    const struct stats *phases = ((const struct launches *)row->value)->phases;
    union launcher launcher = {.packed = row->key.part[2].number};
    const struct process *process = run_process(run, launcher.process);

    sheet_add(sheet, (struct cell[]){
                         listed_number(row, process->row.pid),
                         listed_number(row, row->key.part[3].number),
                         listed_number(row, process_device_number(process, launcher.device)),
                         cell_int(phases[PHASE_CALL].count),
                         cell_int(phases[PHASE_QUEUE].count),
                         STATS_CELLS(&phases[PHASE_TOTAL]),
                         STATS_CELLS(&phases[PHASE_CALL]),
                         STATS_CELLS(&phases[PHASE_QUEUE]),
                         STATS_CELLS(&phases[PHASE_KERNEL]),
                         cell_text(run_text(run, launcher.call)),
                         cell_text(kernel_naming_join(naming, row->key.part[1].text,
                                                      row->key.part[0].text)),
                     });
}

static bool write_launches(const struct report_request *request, GError **error G_GNUC_UNUSED)
{
    static const struct tally_type type = {sizeof(struct launches), merge_launches, clear_launches};
    struct run *run = request->run;
    g_autoptr(KernelNaming) naming = listing_kernel_naming(request);
    g_autoptr(Tally) tally = tally_new(&type, TALLY_CAP / PHASES, run->workers);
    struct exec_pass pass = {.naming = naming, .tally = tally};

    run_scan(run, &(struct query){.events = GPU_EVENTS}, sum_batch, &pass);
    listing_warn_of_unknown_launches(run, pass.unlaunched_count);

    g_autoptr(GArray) rows = listing_rows(run, tally, 2);
    struct sheet *sheet = listing_begin(request, "count");
    for (guint i = 0; i < rows->len; i++)
        add_row(sheet, run, naming, listed_at(rows, i));
    listing_end(request, sheet, rows->len, "kernels with both a launch and a GPU record");
    return true;
}

static const struct column columns[] = {
    {"pid", "PID", COLUMN_ID, SHOW_IF_ROOM},
    {"tid", "TID", COLUMN_ID, SHOW_IF_ROOM},
    {"device", "DevId", COLUMN_ID, SHOW_IF_ROOM},
    {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
    {"queued_count", "QCount", COLUMN_COUNT, SHOW_IF_ROOM},
    STATS_COLUMNS("total_", "_ns", "T", COLUMN_DURATION, SHOW_ALWAYS, SHOW_NEVER),
    STATS_COLUMNS("call_", "_ns", "A", COLUMN_DURATION, SHOW_ALWAYS, SHOW_NEVER),
    STATS_COLUMNS("queue_", "_ns", "Q", COLUMN_DURATION, SHOW_ALWAYS, SHOW_NEVER),
    STATS_COLUMNS("kernel_", "_ns", "K", COLUMN_DURATION, SHOW_ALWAYS, SHOW_NEVER),
    {"call", "API Name", COLUMN_TEXT, SHOW_IF_ROOM},
    {"name", "Kernel Name", COLUMN_SYMBOL, SHOW_ALWAYS},
    {0},
};

static const struct report cuda_kern_exec_sum = {
    .name = "cuda_kern_exec_sum",
    .summary = "Launch, queue and run time by kernel",
    .group = REPORTS_NSYS,
    .order = 30,
    .modifiers = MODIFIER_BASE | MODIFIER_MANGLED | MODIFIER_NVTX_NAME,
    .columns = {columns},
    .write = write_launches,
};
REGISTER_REPORT(cuda_kern_exec_sum);

/* The small tables, which answer most questions about a fleet. */
#include "commands/export/parquet/tables.h"

#include "analysis/activity.h"
#include "commands/advise/advise.h"

static void write_steps(struct input *input, FILE *stream)
{
    static const char *const kinds[] = {[STEP_TYPICAL] = "typical",
                                        [STEP_SLOW] = "slow",
                                        [STEP_FAST] = "fast",
                                        [STEP_WARMUP] = "warm-up",
                                        [STEP_PARTIAL] = "partial"};
    static const struct parquet_column columns[] = {
        NUMBER("start_ns"), NUMBER("duration_ns"), TEXT("name"),
        NUMBER("pid"),      NUMBER("step"),        TEXT("kind"),
        NUMBER("host_ns"),  NUMBER("gpu_busy_ns"), {0},
    };
    const struct run *run = input->run;
    const struct steps *steps = input_measured_steps(input);
    struct parquet *file = parquet_begin(stream, columns);

    for (guint i = 0; i < steps->by_process->steps->len; i++) {
        const struct step *step = step_at(steps->by_process, i);

        ADD_ROW(file, as_time(run, step->start), as_number(step->step_ns),
                as_text(steps->definition), as_number(run_process(run, 0)->row.pid),
                as_number(step->number), as_text(kinds[step->kind]), as_number(step->host_ns),
                as_number_if(run->has_gpu_rows, step->gpu_busy_ns));
    }
    parquet_end(file);
}

static void write_findings(const struct run *run, const struct advice *advice, FILE *stream)
{
    static const struct parquet_column columns[] = {
        TEXT("rule"),       TEXT("title"),
        NUMBER("pid"),      NUMBER("count"),
        NUMBER("total_ns"), NUMBER("at_stake_ns"),
        TEXT("source"),     TEXT("evidence"),
        TEXT("remedy"),     {0},
    };
    struct parquet *file = parquet_begin(stream, columns);

    for (guint i = 0; i < advice->findings->len; i++) {
        const struct finding *finding = &g_array_index(advice->findings, struct finding, i);
        const GArray *culprits = finding->culprits;

        ADD_ROW(file, as_text(finding->rule), as_text(finding->title),
                as_number(run_process(run, 0)->row.pid), as_number(finding->cost.count),
                as_number(finding->cost.total_ns),
                as_number_if(!finding->timeless, finding->cost.at_stake_ns),
                as_text(culprits->len ? g_array_index(culprits, struct culprit, 0).source : NULL),
                as_text(finding->evidence), as_text(finding->remedy));
    }
    parquet_end(file);
}

static void write_gpus(const struct run *run, const struct breakdown *breakdown, FILE *stream)
{
    static const struct parquet_column columns[] = {
        NUMBER("gpu"),        TEXT("name"),
        TEXT("uuid"),         TEXT("host"),
        NUMBER("pid"),        NUMBER("span_ns"),
        NUMBER("busy_ns"),    NUMBER("exposed_collective_ns"),
        NUMBER("starved_ns"), NUMBER("launching_ns"),
        NUMBER("queued_ns"),  NUMBER("in_graph_ns"),
        NUMBER("unknown_ns"), {0},
    };
    const struct process_row *process = &run_process(run, 0)->row;
    struct parquet *file = parquet_begin(stream, columns);

    for (guint i = 0; i < run->devices->len; i++) {
        const struct device_row *device = &run_device(run, i)->row;
        const struct gpu_time *time = &breakdown->by_device[i];
        const int64_t *idle = time->idle_by_cause;

        if (time->count)
            ADD_ROW(file, as_gpu(run, i), as_text(run_text_or_null(run, device->name)),
                    as_text(run_text_or_null(run, device->uuid)),
                    as_text(run_text_or_null(run, process->host)), as_number(process->pid),
                    as_number(time->span_ns), as_number(time->busy_ns),
                    as_number(time->exposed_collective_ns), as_number(idle[IDLE_STARVED]),
                    as_number(idle[IDLE_LAUNCHING]), as_number(idle[IDLE_QUEUED]),
                    as_number(idle[IDLE_IN_GRAPH]), as_number(idle[IDLE_UNKNOWN]));
    }
    parquet_end(file);
}

static void write_process(struct run *run, const struct advice *advice, FILE *stream)
{
    static const struct parquet_column columns[] = {
        NUMBER("start_ns"),
        NUMBER("duration_ns"),
        TEXT("name"),
        NUMBER("pid"),
        TEXT("host"),
        TEXT("state"),
        TEXT("verdict"),
        NUMBER("complete"),
        NUMBER("dropped_count"),
        TEXT("warnings"),
        {0},
    };
    const struct process *process = run_process(run, 0);
    g_auto(GStrv) warnings = run_warnings(run);
    g_autofree char *lines = *warnings ? g_strjoinv("\n", warnings) : NULL;
    struct parquet *file = parquet_begin(stream, columns);

    ADD_ROW(file, as_time(run, process->start), as_number(process->end - process->start),
            as_text(run_text_or_null(run, process->row.command)), as_number(process->row.pid),
            as_text(run_text_or_null(run, process->row.host)),
            as_text(process_state_name(run, process)), as_text(bound_name(advice->verdict.bound)),
            as_number(run_is_complete(run)), as_number(process->dropped_count), as_text(lines));
    parquet_end(file);
}

void fleet_write_summaries(struct input *input, FILE *const *streams)
{
    struct advice_request request = {.attribution = input_attribution(input),
                                     .periods = input_judged_periods(input),
                                     .memory = input_memory(input),
                                     .steps = input_path_steps(input)};
    g_autoptr(Advice) advice = advise(input->run, &request);

    write_steps(input, streams[FLEET_STEPS]);
    write_findings(input->run, advice, streams[FLEET_FINDINGS]);
    write_gpus(input->run, advice->breakdown, streams[FLEET_GPUS]);
    write_process(input->run, advice, streams[FLEET_PROCESSES]);
}

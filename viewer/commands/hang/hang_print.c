#include "commands/hang/hang_print.h"

#include "analysis/attribution/collapse.h"
#include "analysis/host/cause.h"
#include "base/terminal.h"
#include "commands/hang/hang_words.h"

enum {
    GROUPS_ON_SCREEN = 12,
    PROCESSES_ON_SCREEN = 32,
    FRAMES_ON_SCREEN = 10,
    FRAME_INDENT = 4,
};

const struct column hang_columns[] = {
    {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
    {"rank", "Rank", COLUMN_ID, SHOW_NEVER},
    {"state", "State", COLUMN_TEXT, SHOW_ALWAYS},
    {"nccl_count", "NCCL Calls", COLUMN_COUNT, SHOW_ALWAYS},
    {"last_nccl", "Last NCCL", COLUMN_TEXT, SHOW_IF_ROOM},
    {"where", "Is", COLUMN_TEXT, SHOW_ALWAYS},
    {"call", "Call", COLUMN_TEXT, SHOW_ALWAYS},
    {"for_ns", "For", COLUMN_DURATION, SHOW_ALWAYS},
    {"line", "Line", COLUMN_TEXT, SHOW_NEVER},
    {"pid", "PID", COLUMN_ID, SHOW_IF_ROOM},
    {"host", "Host", COLUMN_TEXT, SHOW_IF_ROOM},
    {0},
};

static const GArray *frames_of(const struct hang_writer *writer, const struct call_row *call)
{
    struct launch_place place = launch_place_of_call(writer->run, call);

    return attribution_frames(writer->attribution, &place);
}

/* The user's frames and the ranges, innermost last; library frames only if there is no other. */
static void print_stack(const struct hang_writer *writer, const struct thread_activity *thread)
{
    FILE *stream = writer->document->stream;
    struct launch_place place = catalog_site(writer->run->catalog, thread->sample.site)->stack
                                    ? (struct launch_place){.site = thread->sample.site}
                                    : launch_place_of_call(writer->run, &thread->call);
    g_autoptr(GPtrArray) frames = collapsed_frames(writer->attribution, &place);
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
    bool has_user_code = false;

    for (guint i = 0; i < frames->len; i++)
        has_user_code |= shown_is_user_code(frames->pdata[i]);
    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = frames->pdata[i];
        if (!has_user_code || !frame->library)
            g_ptr_array_add(labels, shown_frame_label(frame, true));
    }

    guint first = labels->len - MIN(labels->len, FRAMES_ON_SCREEN);
    if (first)
        fprintf(stream, "%*s…\n", FRAME_INDENT, "");
    for (guint i = first; i < labels->len; i++) {
        g_autofree char *fitted =
            terminal_fit(labels->pdata[i], terminal_width(stream) - FRAME_INDENT);
        fprintf(stream, "%*s%s\n", FRAME_INDENT, "", fitted);
    }
}

static void print_groups(const struct hang_writer *writer)
{
    const GPtrArray *groups = writer->hang->groups;
    int64_t limit = writer->document->limit < 0 ? GROUPS_ON_SCREEN : writer->document->limit;
    guint shown = limit ? MIN(groups->len, limit) : groups->len;

    for (guint i = 0; i < shown; i++) {
        const struct hang_group *group = groups->pdata[i];
        g_autofree char *who = hang_name_group(group);
        g_autofree char *place = hang_describe_place(writer, group);

        document_remark(writer->document, "%s%s: %s", group->is_main ? "" : "other threads of ",
                        who, place);
        print_stack(writer, hang_group_thread(group, 0));
    }
    if (shown < groups->len)
        document_remark(writer->document, "… and %u more places: see them with --limit 0",
                        groups->len - shown);
}

static void write_frames(struct json *json, const char *key, const GArray *frames)
{
    json_begin_array(json, key);
    for (guint i = 0; i < frames->len; i++) {
        g_autofree char *label = shown_frame_label(shown_frame_at(frames, i), true);
        json_text(json, NULL, label);
    }
    json_end_array(json);
}

static void write_group(const struct hang_writer *writer, const struct hang_group *group)
{
    struct json *json = writer->document->json;
    const struct thread_activity *first = hang_group_thread(group, 0);

    json_begin_object(json, NULL);
    json_bool(json, "main", group->is_main);
    json_text(json, "where", thread_state_name(first->state));
    json_text(json, "call", run_text(writer->run, first->call.name));
    json_text(json, "line", hang_line_of(writer, &first->call));

    write_frames(json, "stack", frames_of(writer, &first->call));
    json_text(json, "sampled_state", first->sample.state ? sample_row_text(&first->sample) : NULL);
    write_frames(json, "sampled_stack",
                 attribution_frames(writer->attribution,
                                    &(struct launch_place){.site = first->sample.site}));

    json_begin_array(json, "threads");
    for (guint i = 0; i < group->threads->len; i++) {
        const struct thread_activity *thread = hang_group_thread(group, i);
        g_autofree char *range = thread_range_name(writer->run, thread);

        json_begin_object(json, NULL);
        json_text(json, "process", thread->process->label);
        json_int(json, "thread", thread->call.thread);
        json_int(json, "for_ns", thread->for_ns);
        json_text(json, "range", range);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_labels(struct json *json, const char *key, const GPtrArray *processes)
{
    json_begin_array(json, key);
    for (guint i = 0; i < processes->len; i++)
        json_text(json, NULL, ((const struct process *)processes->pdata[i])->label);
    json_end_array(json);
}

static void write_mismatch(struct json *json, const struct run *run, const struct dispute *mismatch)
{
    if (!mismatch->sides)
        return json_null(json, "mismatch");
    json_begin_object(json, "mismatch");
    json_text(json, "communicator", run_text(run, mismatch->communicator->group));
    json_int(json, "number", mismatch->number);
    json_begin_array(json, "calls");
    for (guint i = 0; i < mismatch->sides->len; i++) {
        const struct dispute_side *side = dispute_side(mismatch, i);

        json_begin_object(json, NULL);
        json_text(json, "kind", side->kind);
        json_int(json, "bytes", side->bytes);
        write_labels(json, "processes", side->processes);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_json(const struct hang_writer *writer, const char *verdict)
{
    static const char *const findings[] = {"exited",    "active", "odd_place",
                                           "odd_count", "none",   "mismatch"};
    struct json *json = writer->document->json;
    const struct hang *hang = writer->hang;

    json_text(json, "finding", findings[hang->finding]);
    json_text(json, "verdict", verdict);
    write_labels(json, "odd", hang->odd);

    json_begin_array(json, "missing_ranks");
    for (guint i = 0; i < hang->present.missing->len; i++) {
        const struct interval *span = &g_array_index(hang->present.missing, struct interval, i);
        json_begin_object(json, NULL);
        json_int(json, "first", span->first);
        json_int(json, "last", span->last - 1);
        json_end_object(json);
    }
    json_end_array(json);

    json_text(json, "nccl_source", hang->nccl_source);
    json_begin_array(json, "groups");
    for (guint i = 0; i < hang->groups->len; i++)
        write_group(writer, hang->groups->pdata[i]);
    json_end_array(json);
    write_mismatch(json, writer->run, &hang->calls->mismatch);
}

static void add_process(const struct hang_writer *writer, struct sheet *sheet,
                        const struct process *process)
{
    const struct run *run = writer->run;
    const struct hang_process *own = &writer->hang->by_process[process->index];
    const struct thread_activity *thread = own->thread;

    sheet_add(sheet,
              (struct cell[]){
                  cell_text(process->label),
                  cell_int_if(process->row.rank >= 0, process->row.rank),
                  cell_text(process_state_name(run, process)),
                  cell_int_if(writer->hang->nccl_source, own->nccl_count),
                  cell_text(own->last_nccl),
                  cell_text(thread ? thread_state_name(thread->state) : NULL),
                  cell_text(thread ? run_text(run, thread->poll ? thread->poll : thread->call.name)
                                   : NULL),
                  thread ? cell_int(thread->for_ns) : cell_none(),
                  cell_text(thread ? hang_line_of(writer, &thread->call) : NULL),
                  cell_int(process->row.pid),
                  cell_text(run_text_or_null(run, process->row.host)),
              });
}

static void write_processes(const struct hang_writer *writer)
{
    static const struct sheet_layout layout = {.key = "processes",
                                               .title = "Processes",
                                               .columns = hang_columns,
                                               .screen_rows = PROCESSES_ON_SCREEN};
    struct sheet *sheet = sheet_begin(writer->document, &layout);
    GPtrArray *odd = writer->hang->odd;

    for (guint i = 0; i < odd->len; i++)
        add_process(writer, sheet, odd->pdata[i]);
    for (guint i = 0; i < writer->run->processes->len; i++)
        if (!run_process(writer->run, i)->is_auxiliary &&
            !g_ptr_array_find(odd, run_process(writer->run, i), NULL))
            add_process(writer, sheet, run_process(writer->run, i));
    sheet_end(sheet);
}

static void write_unfinished(const struct hang_writer *writer)
{
    static const struct column columns[] = {
        {"process", "Process", COLUMN_TEXT, SHOW_ALWAYS},
        {"count", "Count", COLUMN_COUNT, SHOW_ALWAYS},
        {"start_ns", "Oldest Launched", COLUMN_TIME, SHOW_IF_ROOM},
        {"line", "Oldest From", COLUMN_SOURCE, SHOW_ALWAYS},
        {"name", "Oldest", COLUMN_SYMBOL, SHOW_ALWAYS},
        {"last_kernel", "Last Kernel Launched", COLUMN_SYMBOL, SHOW_ALWAYS},
        {0},
    };
    static const struct sheet_layout layout = {
        .key = "unfinished",
        .title = "Launches not seen to complete (CUPTI holds back finished ones along with them)",
        .columns = columns,
        .screen_rows = PROCESSES_ON_SCREEN};
    const struct run *run = writer->run;
    struct sheet *sheet = sheet_begin(writer->document, &layout);

    for (guint i = 0; i < run->processes->len; i++) {
        const struct hang_process *own = &writer->hang->by_process[i];
        const struct call_row *oldest = &own->unfinished;
        string_id name = oldest->kernel ? oldest->kernel : oldest->name;

        if (own->unfinished_count)
            sheet_add(sheet,
                      (struct cell[]){
                          cell_text(run_process(run, i)->label),
                          cell_int(own->unfinished_count),
                          cell_int_if(name, oldest->start),
                          cell_text(hang_line_of(writer, oldest)),
                          cell_text(name ? names_demangled(run->names, name) : NULL),
                          cell_text(own->last_kernel ? names_demangled(run->names, own->last_kernel)
                                                     : NULL),
                      });
    }
    sheet_end(sheet);
}

void hang_write(struct document *document, const struct run *run, const struct hang *hang,
                struct attribution *attribution)
{
    struct hang_writer writer = {document, run, hang, attribution};
    g_autofree char *verdict = hang_verdict(&writer);

    document_remark(document, "%s", verdict);
    if (document->format == FORMAT_JSON)
        write_json(&writer, verdict);
    else if (document->format == FORMAT_TABLE && hang->finding != HANG_ALL_EXITED)
        print_groups(&writer);
    write_processes(&writer);
    write_unfinished(&writer);
}

#include "cli/report.h"

#include <string.h>

#include "base/terminal.h"
#include "cli/driver.h"

/* Which report is meant is known only after parsing. So the options of all reports are first set
 * aside here, as words, and then parsed by the one that was chosen. */
static GStrvBuilder *set_aside;

static gboolean set_option_aside(const char *name, const char *value, void *data G_GNUC_UNUSED,
                                 GError **error G_GNUC_UNUSED)
{
    if (!set_aside)
        set_aside = g_strv_builder_new();
    g_strv_builder_add(set_aside, name);
    if (value)
        g_strv_builder_add(set_aside, value);
    return TRUE;
}

static void add_stand_in(GArray *entries, const struct report *report, GOptionEntry entry)
{
    for (guint i = 0; i < entries->len; i++) {
        GOptionEntry *known = &g_array_index(entries, GOptionEntry, i);
        if (g_str_equal(known->long_name, entry.long_name)) {
            g_autofree char *both = g_strconcat(report->name, ", ", known->description, NULL);
            known->description = g_intern_string(both);
            return;
        }
    }

    g_autofree char *description = g_strconcat(report->name, ": ", entry.description, NULL);
    entry.description = g_intern_string(description);
    if (entry.arg == G_OPTION_ARG_NONE)
        entry.flags |= G_OPTION_FLAG_NO_ARG;
    entry.arg = G_OPTION_ARG_CALLBACK;
    entry.arg_data = set_option_aside;
    g_array_append_val(entries, entry);
}

static const GOptionEntry *options_of_all_reports(void)
{
    static GArray *entries;

    if (!entries) {
        entries = g_array_sized_new(TRUE, TRUE, sizeof(GOptionEntry), 1);
        for (const struct report *const *report = reports_all(); *report; report++)
            for (const struct option_set *const *set = (*report)->options; *set; set++)
                for (const GOptionEntry *entry = option_set_entries(*set); entry->long_name;)
                    add_stand_in(entries, *report, *entry++);
    }
    return (const GOptionEntry *)entries->data;
}

static const struct option_set options_of_reports = {.title = "Options of particular reports",
                                                     .make_entries = options_of_all_reports};

static bool parse_own_options(const struct report *report, GError **error)
{
    struct command parser = {.name = report->name};
    bool wants_help = false;

    if (!set_aside)
        return true;
    memcpy(parser.options, report->options, sizeof report->options);

    g_auto(GStrv) words = g_strv_builder_end(set_aside);
    g_auto(GStrv) rest = command_parse(&parser, words, &wants_help, error);
    g_prefix_error(error, "report %s: ", report->name);
    return rest;
}

static bool check_sort(const struct document *document, const struct report *report, GError **error)
{
    for (const struct column *const *columns = report->columns; *columns; columns++)
        if (document_check_sort(document, *columns, NULL))
            return true;
    return !report->columns[0] || document_check_sort(document, report->columns[0], error);
}

static void print_list(FILE *stream)
{
    static const char *const headings[REPORT_GROUPS] = {
        [REPORTS_DIAGNOSIS] = "What is slow, and why",
        [REPORTS_NSYS] = "As in Nsight Systems",
    };
    const int name_width = 24;
    const struct report *previous = NULL;

    for (const struct report *const *report = reports_all(); *report; previous = *report++) {
        g_autofree char *modifiers = report_modifier_names((*report)->modifiers);
        g_autofree char *text =
            g_strdup_printf(*modifiers ? "%s (%s)" : "%s%s", (*report)->summary, modifiers);

        if (!previous || previous->group != (*report)->group)
            fprintf(stream, "%s%s%s:%s\n", previous ? "\n" : "", ink(stream, INK_BOLD),
                    headings[(*report)->group], ink(stream, INK_PLAIN));
        fprintf(stream, "  %-*s", name_width, (*report)->name);
        terminal_print_wrapped(stream, text, name_width + 2, terminal_width(stream));
    }
    fputs("\nShow one with 'cutrace report NAME [RUN]'.\n", stream);
}

static void write_list(struct document *document)
{
    static const struct column columns[] = {{"name", "Name", COLUMN_TEXT, SHOW_ALWAYS},
                                            {"summary", "Summary", COLUMN_TEXT, SHOW_ALWAYS},
                                            {"modifiers", "Modifiers", COLUMN_TEXT, SHOW_ALWAYS},
                                            {0}};

    if (document->format == FORMAT_TABLE) {
        print_list(document->stream);
        return;
    }

    struct sheet *sheet =
        sheet_begin(document, &(struct sheet_layout){.key = "reports", .columns = columns});
    for (const struct report *const *report = reports_all(); *report; report++) {
        g_autofree char *modifiers = report_modifier_names((*report)->modifiers);
        sheet_add(sheet, (struct cell[]){cell_text((*report)->name), cell_text((*report)->summary),
                                         cell_text(modifiers)});
    }
    sheet_end(sheet);
}

static struct report_request request;

static bool check_report(struct job *job, GError **error)
{
    job->needs_no_run = !job->paths[0];
    if (job->needs_no_run)
        return true;
    request.report = report_find(*job->paths++, &request.modifiers, error);
    return request.report && parse_own_options(request.report, error) &&
           check_sort(&job->document, request.report, error);
}

static bool write_report(struct job *job, GError **error)
{
    if (!request.report) {
        write_list(&job->document);
        return true;
    }
    request.input = job->input;
    request.run = job->run;
    request.document = &job->document;
    if (job->document.json)
        json_text(job->document.json, "report", request.report->name);
    return request.report->write(&request, error);
}

static const struct command report_command = {
    .name = "report",
    .summary = "Print one report, ours or one of those that nsys has",
    .usage = "[NAME[:MODIFIER]...] [OPTION...] [RUN]",
    .description =
        "Prints the report NAME. Without a name, it lists them all.\n\n"
        "The terminal shows the top rows and the columns that fit. JSON and CSV have every row and "
        "column, with exact nanoseconds and whole names.",
    .examples =
        {
            {"cutrace report", "List the reports"},
            {"cutrace report cuda_gpu_kern_sum:base", "GPU time by kernel, templates folded"},
            {"cutrace report memory trace.json.gz", "The peak, and what held it"},
            {"cutrace report cuda_gpu_trace --format csv -o gpu.csv", "A row per GPU operation"},
        },
    .group = GROUP_ANALYSE,
    .order = 20,
    .options = {&document_options, &output_options, &step_options, &options_of_reports,
                &filter_options},
    .check = check_report,
    .write = write_report,
};
REGISTER_COMMAND(report_command);

#include <unistd.h>

#include "cli/driver.h"
#include "commands/html/page.h"
#include "commands/html/timeline.h"
#include "options/shell.h"

#define DEFAULT_SLICES 300000
#define MOST_SLICES 2000000

static char *slices_text;
static int64_t max_slices = DEFAULT_SLICES;

static const GOptionEntry entries[] = {
    {"max-slices", 0, 0, G_OPTION_ARG_STRING, &slices_text,
     "Merge short events so that the timeline has at most N slices (default: " G_STRINGIFY(
         DEFAULT_SLICES) ")",
     "N"},
    {0},
};
static const struct option_set html_options = {.entries = entries};

static void append_word(GString *command, const char *word)
{
    g_autofree char *quoted = shell_needs_quotes(word) ? g_shell_quote(word) : g_strdup(word);

    g_string_append_printf(command, " %s", quoted);
}

static void append_option(GString *command, const char *name, const char *value)
{
    g_string_append_printf(command, " --%s", name);
    if (value)
        append_word(command, value);
}

static void append_given(GString *command, const struct option_set *set)
{
    for (const GOptionEntry *entry = option_set_entries(set); entry->long_name; entry++) {
        if (g_strv_contains((const char *[]){"from", "to", "steady", NULL}, entry->long_name))
            continue;
        if (entry->arg == G_OPTION_ARG_NONE && *(gboolean *)entry->arg_data)
            append_option(command, entry->long_name, NULL);
        else if (entry->arg == G_OPTION_ARG_STRING && *(char **)entry->arg_data)
            append_option(command, entry->long_name, *(char **)entry->arg_data);
        else if (entry->arg == G_OPTION_ARG_STRING_ARRAY ||
                 entry->arg == G_OPTION_ARG_FILENAME_ARRAY)
            for (char **value = *(char ***)entry->arg_data; value && *value; value++)
                append_option(command, entry->long_name, *value);
    }
}

/* This command again, for the page to add a period to. A period may hold no step, so --step goes.
 */
static char *repeat_command(char **arguments, const struct run *run)
{
    GString *command = g_string_new("cutrace html");

    if (!*arguments)
        append_word(command, run->name);
    for (; *arguments; arguments++)
        append_word(command, *arguments);
    append_given(command, &filter_options);
    append_given(command, &user_code_options);
    return g_string_free(command, FALSE);
}

static bool check_html(struct job *job G_GNUC_UNUSED, GError **error)
{
    if (slices_text && !g_ascii_string_to_signed(slices_text, 10, TIMELINE_MIN_SLICES, MOST_SLICES,
                                                 &max_slices, NULL))
        usage_error(error, "--max-slices '%s' is not a number from %d to %d", slices_text,
                    TIMELINE_MIN_SLICES, MOST_SLICES);
    else if (!given_output() && isatty(STDOUT_FILENO))
        usage_error(error, "name the file to write, as in -o report.html");
    else
        return true;
    return false;
}

static bool write_html(struct job *job, GError **error)
{
    g_autofree char *command = repeat_command(job->paths, job->run);

    return page_write(job->out->stream, job->input, &(struct page_options){max_slices, command},
                      error);
}

static const struct command html_command = {
    .name = "html",
    .summary = "Write a report for a browser: findings, timeline, flame graph and tables",
    .usage = "[OPTION...] [RUN] -o FILE",
    .description =
        "Writes one file that needs no server and uses no network, small enough to attach to a "
        "pull request. It has the findings, GPU use over time, a timeline, flame graphs, memory, "
        "ranks side by side, and tables.\n\n"
        "A long run's timeline is reduced, and its totals stay exact. The page gives the command "
        "that shows any part of it in full.",
    .examples =
        {
            {"cutrace html -o report.html", "The newest run here"},
            {"cutrace html rank0.json.gz rank1.json.gz -o job.html", "PyTorch traces side by side"},
            {"cutrace html runs/train --from 60s --to 61s -o slice.html", "One second in full"},
        },
    .group = GROUP_ANALYSE,
    .order = 25,
    .options = {&output_options, &html_options, &user_code_options, &verdict_options, &step_options,
                &filter_options},
    .check = check_html,
    .write = write_html,
};
REGISTER_COMMAND(html_command);

#include "commands/help/manual.h"

#include <string.h>

#include "cli/options.h"
#include "cli/report.h"
#include "commands/help/help.h"
#include "commands/help/markup.h"
#include "options/options.h"

static void write_entries(const struct markup *markup, const GOptionEntry *entries)
{
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        g_autofree char *term = help_option_term(entry);
        if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
            markup_definition(markup, term, entry->description ? entry->description : "");
    }
}

static void write_examples(const struct markup *markup, const struct example *examples)
{
    g_autoptr(GString) lines = g_string_new(NULL);

    for (const struct example *example = examples; example->command; example++)
        g_string_append_printf(lines, "%s# %s\n%s", lines->len ? "\n" : "", example->purpose,
                               example->command);
    markup_code(markup, lines->str);
}

/* A line that begins with a space is laid out by hand. */
static void write_description(const struct markup *markup, const char *text)
{
    while (*(text += strspn(text, "\n"))) {
        const char *end = strchrnul(text, '\n');
        while (*text == ' ' && g_str_has_prefix(end, "\n "))
            end = strchrnul(end + 1, '\n');

        g_autofree char *block = g_strndup(text, end - text);
        (*block == ' ' ? markup_code : markup_paragraph)(markup, block);
        text = end;
    }
}

static void write_options(const struct markup *markup, const struct command *command)
{
    const char *title = "";

    for (const struct option_set *const *set = command->options; *set; set++) {
        if (*set == &filter_options)
            continue;
        if (strcmp(help_option_title(*set), title) != 0)
            markup_list(markup, title = help_option_title(*set));
        write_entries(markup, option_set_entries(*set));
    }
    for (const struct option_set *const *set = command->options; *set; set++)
        if (*set == &filter_options)
            markup_paragraph(markup, "It also takes the options under Filters.");
}

static void write_command(const struct markup *markup, const struct command *command)
{
    g_autofree char *heading = g_strconcat("cutrace ", command->name, NULL);
    g_autofree char *usage = g_strjoin(" ", heading, command->usage, NULL);

    markup_subsection(markup, heading);
    markup_code(markup, usage);
    write_description(markup, command->description ? command->description : command->summary);
    write_options(markup, command);
    write_examples(markup, command->examples);
}

static void write_overview(const struct markup *markup)
{
    enum command_group group = COMMAND_GROUPS;

    markup_section(markup, "Synopsis");
    markup_code(markup, HELP_USAGE "\nLD_PRELOAD=libtrace.so PROGRAM [ARGUMENT...]");
    markup_section(markup, "Description");
    markup_paragraph(markup, "A RUN is a run directory, one or more trace files, a PyTorch JSON "
                             "trace or an Nsight Systems SQLite export. With none, a command reads "
                             "the newest run in the current directory.");
    write_examples(markup, help_first_steps);
    for (const struct command *const *command = commands_all(); *command; command++) {
        if ((*command)->group != group)
            markup_list(markup, help_group_titles[group = (*command)->group]);
        markup_definition(markup, (*command)->name, (*command)->summary);
    }
    markup_list(markup, "In place of a command");
    write_entries(markup, help_own_options);
}

static void write_reports(const struct markup *markup)
{
    markup_section(markup, "Reports");
    markup_list(markup, "For `cutrace report NAME`");
    for (const struct report *const *report = reports_all(); *report; report++) {
        g_autofree char *modifiers = report_modifier_names((*report)->modifiers);
        g_autofree char *term =
            g_strdup_printf(*modifiers ? "%s [%s]" : "%s%s", (*report)->name, modifiers);
        markup_definition(markup, term, (*report)->summary);
    }
}

static void write_environment(const struct markup *markup)
{
    markup_section(markup, "Environment");
    markup_list(markup, "For recording");
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        g_autofree char *term =
            g_strconcat(spec->variable, "=", spec->placeholder ? spec->placeholder : "1", NULL);
        g_autofree char *meaning = g_strdup_printf("The same as `record --%s`", spec->name);
        markup_definition(markup, term, meaning);
    }
    markup_list(markup, "For the terminal");
    markup_definition(markup, "NO_COLOR", "If it is not empty, nothing is coloured");
    markup_definition(markup, "COLUMNS", "The width of tables and help");
}

bool manual_print(const char *format, GError **error)
{
    static const char *const names[] = {"man", "markdown", NULL};
    static const struct markup *const markups[] = {&markup_roff, &markup_markdown};
    int chosen = choose("--manual", format, names, error);

    if (chosen < 0)
        return false;

    const struct markup *markup = markups[chosen];
    markup_title(markup, HELP_PURPOSE);
    write_overview(markup);
    markup_section(markup, "Commands");
    for (const struct command *const *command = commands_all(); *command; command++)
        write_command(markup, *command);
    markup_section(markup, filter_options.title);
    markup_list(markup, "For the commands that read a run");
    write_entries(markup, option_set_entries(&filter_options));
    write_reports(markup);
    write_environment(markup);
    markup_section(markup, "Exit status");
    markup_paragraph(markup, HELP_EXIT_STATUS " `cutrace record` exits as its program did.");
    return true;
}

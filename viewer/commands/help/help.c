#include "commands/help/help.h"

#include <string.h>

#include "base/terminal.h"
#include "commands/help/manual.h"

enum {
    HELP_WIDTH = 100,
    OPTION_COLUMN = 28
};

const char *const help_group_titles[COMMAND_GROUPS] = {
    [GROUP_RECORD] = "Record",         [GROUP_ANALYSE] = "Analyse", [GROUP_CONVERT] = "Convert",
    [GROUP_LIVE] = "While a job runs", [GROUP_OTHER] = "Other",
};

const struct example help_first_steps[] = {
    {"cutrace record -- ./app", "Record a program"},
    {"cutrace summary", "Summarise the newest run here"},
    {"cutrace help summary", "Show a command's options and examples"},
    {0},
};

const GOptionEntry help_own_options[] = {
    {.long_name = "help", .short_name = 'h', .description = "List the commands"},
    {.long_name = "version", .description = "Show the version"},
    {.long_name = "library-path", .description = "Show where libtrace.so is, for LD_PRELOAD"},
    {0},
};

static void print_heading(const char *title)
{
    printf("\n%s%s%s\n", ink(stdout, INK_BOLD), title, ink(stdout, INK_PLAIN));
}

static void print_wrapped(const char *text, size_t indent)
{
    terminal_print_wrapped(stdout, text, indent, MIN(terminal_width(stdout), HELP_WIDTH));
}

/* A term, and beside it (or below, if it is long) its meaning. */
static void print_definition(const char *term, const char *meaning, int column)
{
    int used = printf("  %s", term);

    if (used + 2 > column) {
        putchar('\n');
        used = 0;
    }
    printf("%*s", column - used, "");
    print_wrapped(meaning, column);
}

char *help_option_term(const GOptionEntry *entry)
{
    char short_form[] = {'-', entry->short_name, ',', ' ', '\0'};
    const char *value = entry->arg_description;

    return g_strconcat(entry->short_name ? short_form : "", "--", entry->long_name,
                       value ? " " : NULL, value, NULL);
}

const char *help_option_title(const struct option_set *set)
{
    return set->title ? set->title : "Options";
}

static void print_entries(const GOptionEntry *entries)
{
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        g_autofree char *term = help_option_term(entry);
        g_autofree char *aligned = g_strconcat(entry->short_name ? "" : "    ", term, NULL);
        if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
            print_definition(aligned, entry->description ? entry->description : "", OPTION_COLUMN);
    }
}

void help_print_overview(void)
{
    enum command_group group = COMMAND_GROUPS;

    puts("cutrace " HELP_PURPOSE ".\n\nUsage: " HELP_USAGE);
    for (const struct command *const *command = commands_all(); *command; command++) {
        if ((*command)->group != group)
            print_heading(help_group_titles[group = (*command)->group]);
        print_definition((*command)->name, (*command)->summary, 15);
    }
    print_heading("Options");
    print_entries(help_own_options);
    print_heading("Examples");
    for (const struct example *example = help_first_steps; example->command; example++)
        print_definition(example->command, example->purpose, OPTION_COLUMN);
    puts("\nExit status: " HELP_EXIT_STATUS);
}

static void print_options(const struct command *command)
{
    const char *heading = "";

    for (const struct option_set *const *set = command->options; *set; set++) {
        if (strcmp(help_option_title(*set), heading) != 0)
            print_heading(heading = help_option_title(*set));
        print_entries(option_set_entries(*set));
    }
}

void help_print_command(const struct command *command)
{
    g_auto(GStrv) lines =
        g_strsplit(command->description ? command->description : command->summary, "\n", -1);

    printf("Usage: cutrace %s %s\n\n", command->name, command->usage ? command->usage : "");
    for (char **line = lines; *line; line++) {
        if (**line == ' ')
            puts(*line);
        else
            print_wrapped(*line, 0);
    }
    print_options(command);
    if (command->examples[0].command)
        print_heading("Examples");
    for (const struct example *example = command->examples; example->command; example++)
        print_definition(example->command, example->purpose, 6);
}

static char *manual_format;

static const GOptionEntry help_entries[] = {
    {"manual", 0, 0, G_OPTION_ARG_STRING, &manual_format, "Print the whole manual in this format",
     "man|markdown"},
    {0},
};
static const struct option_set help_options = {.entries = help_entries};

static int run_help(char **arguments, GError **error)
{
    if (manual_format && arguments[0])
        return usage_error(error, "--manual covers every command: leave out '%s'", arguments[0]);
    if (manual_format)
        return manual_print(manual_format, error) ? STATUS_DONE : STATUS_USAGE;
    if (!arguments[0]) {
        help_print_overview();
        return STATUS_DONE;
    }

    const struct command *command = command_find(arguments[0], error);
    if (!command)
        return STATUS_USAGE;
    help_print_command(command);
    return STATUS_DONE;
}

static const struct command help_command = {
    .name = "help",
    .summary = "Show a command's options and examples",
    .usage = "[COMMAND | --manual FORMAT]",
    .examples = {{"cutrace help summary", "The same as cutrace summary --help"},
                 {"cutrace help --manual man | man -l -",
                  "Read the manual, even if man cannot find it"}},
    .group = GROUP_OTHER,
    .order = 100,
    .options = {&help_options},
    .run = run_help,
};
REGISTER_COMMAND(help_command);

#include "commands/help.h"

#include <string.h>

#include "output/terminal.h"

enum {
    HELP_WIDTH = 100,
    OPTION_COLUMN = 28
};

static const char *const group_titles[COMMAND_GROUPS] = {
    [GROUP_RECORD] = "Record",         [GROUP_ANALYSE] = "Analyse", [GROUP_CONVERT] = "Convert",
    [GROUP_LIVE] = "While a job runs", [GROUP_OTHER] = "Other",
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

void help_print_overview(void)
{
    enum command_group group = COMMAND_GROUPS;

    puts("cutrace shows where a CUDA program's time went, and which line is responsible.\n\n"
         "Usage: cutrace COMMAND [OPTION...] [ARGUMENT...]");
    for (const struct command *const *command = commands_all(); *command; command++) {
        if ((*command)->group != group)
            print_heading(group_titles[group = (*command)->group]);
        print_definition((*command)->name, (*command)->summary, 14);
    }
    print_heading("Examples");
    print_definition("cutrace record -- ./app", "Record a program", 30);
    print_definition("cutrace summary", "Summarise the newest run here", 30);
    print_definition("cutrace help summary", "Show a command's options and examples", 30);
    print_definition("cutrace --version", "Show the version", 30);
    puts("\nExit status: 0 done, 1 failed, 2 wrong usage, 3 a threshold was crossed.");
}

static void print_option(const GOptionEntry *entry)
{
    char short_form[] = {'-', entry->short_name, ',', '\0'};
    const char *value = entry->arg_description;
    g_autofree char *term = g_strdup_printf("%3s --%s%s%s", entry->short_name ? short_form : "",
                                            entry->long_name, value ? " " : "", value ? value : "");

    print_definition(term, entry->description ? entry->description : "", OPTION_COLUMN);
}

static void print_options(const struct command *command)
{
    const char *heading = "";

    for (const struct option_set *const *set = command->options; *set; set++) {
        const char *title = (*set)->title ? (*set)->title : "Options";
        if (strcmp(title, heading) != 0)
            print_heading(heading = title);
        for (const GOptionEntry *entry = option_set_entries(*set); entry->long_name; entry++)
            if (!(entry->flags & G_OPTION_FLAG_HIDDEN))
                print_option(entry);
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

static int run_help(char **arguments, GError **error)
{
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
    .usage = "[COMMAND]",
    .examples = {{"cutrace help summary", "The same as cutrace summary --help"}},
    .group = GROUP_OTHER,
    .order = 100,
    .run = run_help,
};
REGISTER_COMMAND(help_command);

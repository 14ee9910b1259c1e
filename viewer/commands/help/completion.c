#include <stdio.h>
#include <string.h>

#include "cli/report.h"
#include "commands/help/help.h"

/* The part of the script that no table changes. Bash splits words at = and :, so the words are
 * taken from the line itself. */
static const char completer[] =
    "_cutrace() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words word flags valued choices operands program\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line == *[[:space:]] ]] && words+=('')\n"
    "    local typed=${words[-1]} option='' operand_count=0 ended='' candidates=''\n"
    "    if ((${#words[@]} == 2)); then _cutrace_table ''; else _cutrace_table \"${words[1]}\"; "
    "fi\n"
    "    for word in \"${words[@]:2:${#words[@]} > 3 ? ${#words[@]} - 3 : 0}\"; do\n"
    "        if [[ $option ]]; then option=''\n"
    "        elif [[ $ended || $word != -* ]]; then ((++operand_count)); ended+=$program\n"
    "        elif [[ $word == -- ]]; then ended=1\n"
    "        elif [[ \"$valued \" == *\" $word \"* ]]; then option=$word\n"
    "        fi\n"
    "    done\n"
    "    [[ ! $ended && $typed == --*=* ]] && option=${typed%%=*} typed=${typed#*=}\n"
    "    if [[ $option ]]; then\n"
    "        for word in $choices; do\n"
    "            [[ $word == \"$option\"=* ]] && word=${word#*=} candidates=${word//|/ }\n"
    "        done\n"
    "    elif [[ ! $ended && $typed == -* ]]; then candidates=\"$flags $valued\"\n"
    "    elif ((operand_count > 0)); then :\n"
    "    elif [[ $program ]]; then candidates=$(compgen -c -- \"$typed\")\n"
    "    else candidates=$operands\n"
    "    fi\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$candidates\" -- \"$typed\")\n"
    "}\n"
    "complete -o default -F _cutrace cutrace\n";

struct option_words {
    GString *flags, *valued, *choices;
};

static void add_options(struct option_words *words, const GOptionEntry *entries)
{
    for (const GOptionEntry *entry = entries; entry->long_name; entry++) {
        const char *value = entry->arg_description;
        GString *names = value ? words->valued : words->flags;

        if (entry->flags & G_OPTION_FLAG_HIDDEN)
            continue;
        g_string_append_printf(names, " --%s", entry->long_name);
        if (entry->short_name)
            g_string_append_printf(names, " -%c", entry->short_name);
        if (value && strchr(value, '|'))
            g_string_append_printf(words->choices, " --%s=%s", entry->long_name, value);
    }
}

/* The names that may come first after the command; otherwise bash offers files. */
static void print_operands(const struct command *command)
{
    fputs(" operands='", stdout);
    if (!command || g_str_equal(command->name, "help"))
        for (const struct command *const *other = commands_all(); *other; other++)
            printf(" %s", (*other)->name);
    else if (g_str_equal(command->name, "report"))
        for (const struct report *const *report = reports_all(); *report; report++)
            printf(" %s", (*report)->name);
    putchar('\'');
}

/* NULL stands for cutrace itself. */
static void print_case(const struct command *command)
{
    g_autoptr(GString) flags = g_string_new(command ? " --help" : "");
    g_autoptr(GString) valued = g_string_new(NULL), choices = g_string_new(NULL);
    struct option_words words = {flags, valued, choices};

    if (command)
        for (const struct option_set *const *set = command->options; *set; set++)
            add_options(&words, option_set_entries(*set));
    else
        add_options(&words, help_own_options);
    printf("    '%s') flags='%s' valued='%s' choices='%s' program=%s", command ? command->name : "",
           flags->str, valued->str, choices->str, command && command->takes_program ? "1" : "''");
    print_operands(command);
    puts(" ;;");
}

static int run_completion(char **arguments, GError **error)
{
    static const char *const shells[] = {"bash", NULL};

    if (arguments[0] && choose("shell", arguments[0], shells, error) < 0)
        return STATUS_USAGE;
    puts("# shellcheck shell=bash\n_cutrace_table() {\n    case $1 in");
    print_case(NULL);
    for (const struct command *const *command = commands_all(); *command; command++)
        print_case(*command);
    printf("    esac\n}\n%s", completer);
    return STATUS_DONE;
}

static const struct command completion_command = {
    .name = "completion",
    .summary = "Print the script that completes commands, options and reports in bash",
    .usage = "[bash]",
    .examples = {{"source <(cutrace completion)", "Complete in this shell, or from ~/.bashrc"}},
    .group = GROUP_OTHER,
    .order = 90,
    .run = run_completion,
};
REGISTER_COMMAND(completion_command);

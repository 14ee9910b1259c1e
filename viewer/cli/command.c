#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

/* The linker defines these around what REGISTER_COMMAND puts in its section. */
extern const struct command *__start_cutrace_commands[], *__stop_cutrace_commands[];

static int compare_commands(const void *left, const void *right)
{
    const struct command *a = *(const struct command *const *)left;
    const struct command *b = *(const struct command *const *)right;

    if (a->group != b->group)
        return (int)a->group - (int)b->group;
    return a->order != b->order ? a->order - b->order : strcmp(a->name, b->name);
}

const struct command *const *commands_all(void)
{
    static const struct command **sorted;

    if (!sorted) {
        size_t count = __stop_cutrace_commands - __start_cutrace_commands;
        sorted = g_new0(const struct command *, count + 1);
        memcpy(sorted, __start_cutrace_commands, count * sizeof *sorted);
        qsort(sorted, count, sizeof *sorted, compare_commands);
    }
    return sorted;
}

int usage_error(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error,
                      g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_FAILED, format, arguments));
    va_end(arguments);
    return STATUS_USAGE;
}

/* Whether `typed` is at most `edits` insertions, deletions, changes or swaps from `name`. */
static bool is_within(const char *typed, const char *name, int edits)
{
    while (*typed && *typed == *name)
        typed++, name++;
    if (!*typed || !*name)
        return strlen(typed) + strlen(name) <= (size_t)edits;
    if (edits-- == 0)
        return false;
    return is_within(typed + 1, name, edits) || is_within(typed, name + 1, edits) ||
           is_within(typed + 1, name + 1, edits) ||
           (typed[0] == name[1] && typed[1] == name[0] && is_within(typed + 2, name + 2, edits));
}

static const char *nearest(const char *typed, const char *const *names)
{
    size_t length = strlen(typed);

    for (int edits = 1; edits <= (length > 4 ? 2 : 1); edits++)
        for (const char *const *name = names; *name; name++)
            if (is_within(typed, *name, edits))
                return *name;
    for (const char *const *name = names; *name && length >= 3; name++)
        if (strncmp(*name, typed, MIN(length, 5)) == 0 && (length <= 5 || strlen(*name) <= 7))
            return *name;
    return NULL;
}

int choose(const char *what, const char *value, const char *const *choices, GError **error)
{
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;

    const char *near = nearest(value, choices);
    g_autofree char *all = g_strjoinv(", ", (char **)choices);
    if (near)
        usage_error(error, "unknown %s '%s': did you mean '%s'?", what, value, near);
    else
        usage_error(error, "unknown %s '%s': choose from %s", what, value, all);
    return -1;
}

const void *choose_row(const char *what, const char *value, const void *const *rows, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const void *const *row = rows; *row; row++)
        g_ptr_array_add(names, *(char *const *)*row);
    g_ptr_array_add(names, NULL);

    int index = choose(what, value, (const char *const *)names->pdata, error);
    return index < 0 ? NULL : rows[index];
}

const struct command *command_find(const char *name, GError **error)
{
    return choose_row("command", name, (const void *const *)commands_all(), error);
}

const GOptionEntry *option_set_entries(const struct option_set *set)
{
    return set->entries ? set->entries : set->make_entries();
}

/* Wherever one of a pair is an option, so is the other. */
static const char *const synonyms[][2] = {{"rank", "ranks"}, {"run", "run-id"}};

static const char *synonym_of(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        for (int side = 0; side < 2; side++)
            if (g_str_equal(name, synonyms[i][side]))
                return synonyms[i][!side];
    return NULL;
}

/* GLib would recode text from the locale's character set, and refuse it in the C locale. */
static void add_without_recoding(GOptionContext *context, const GOptionEntry *entries)
{
    for (; entries->long_name; entries++) {
        GOptionEntry entry[3] = {*entries};
        if (entry->arg == G_OPTION_ARG_STRING)
            entry->arg = G_OPTION_ARG_FILENAME;
        else if (entry->arg == G_OPTION_ARG_STRING_ARRAY)
            entry->arg = G_OPTION_ARG_FILENAME_ARRAY;
        else if (entry->arg == G_OPTION_ARG_CALLBACK)
            entry->flags |= G_OPTION_FLAG_FILENAME;
        entry[1] = entry[0];
        entry[1].long_name = synonym_of(entries->long_name);
        g_option_context_add_main_entries(context, entry, NULL);
    }
}

char **command_parse(const struct command *command, char **arguments, bool *wants_help,
                     GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    char **rest = NULL;
    gboolean help = FALSE;
    const GOptionEntry common[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, NULL, NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &rest, NULL, NULL},
        {0},
    };

    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, command->takes_program);
    for (const struct option_set *const *set = command->options; *set; set++)
        add_without_recoding(context, option_set_entries(*set));
    add_without_recoding(context, common);

    /* GLib would drop a later "--" too, though that one is the program's. */
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    g_ptr_array_add(words, (char *)command->name);
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        g_ptr_array_add(words, *arguments);

    int count = (int)words->len;
    g_ptr_array_add(words, NULL);
    if (!g_option_context_parse(context, &count, (char ***)&words->pdata, error))
        return NULL;

    g_auto(GStrv) before_separator = rest;
    for (; rest && *rest; rest++)
        g_strv_builder_add(builder, *rest);
    if (*arguments && !(command->takes_program && before_separator))
        arguments++;
    for (; *arguments; arguments++)
        g_strv_builder_add(builder, *arguments);
    *wants_help = help;
    return g_strv_builder_end(builder);
}

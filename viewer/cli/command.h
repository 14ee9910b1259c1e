/* A command is a folder in commands/. Its NAME_command.c describes it and ends with
 * REGISTER_COMMAND(its_command). Help is generated from the description; see hang_command.c. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum exit_status {
    STATUS_DONE,
    STATUS_FAILED,
    STATUS_USAGE,
    STATUS_THRESHOLD, /* of `diff` */
};

/* The headings of `cutrace help`, in order. */
enum command_group {
    GROUP_RECORD,
    GROUP_ANALYSE,
    GROUP_CONVERT,
    GROUP_LIVE,
    GROUP_OTHER,
    COMMAND_GROUPS
};

/* Options under one heading. Their values go where the entries point, as the bytes that the user
 * gave, whatever the locale. Entries end with {0}. */
struct option_set {
    const char *title; /* NULL for "Options"; neighbours with one title share a heading */
    const GOptionEntry *entries;
    const GOptionEntry *(*make_entries)(void); /* instead, for a table built at run time */
};

struct example {
    const char *command; /* whole: "cutrace summary runs/train" */
    const char *purpose;
};

enum {
    COMMAND_MAX_EXAMPLES = 8,
    COMMAND_MAX_OPTION_SETS = 8
};

struct column;
struct job;

struct command {
    const char *name;
    const char *summary;     /* one line, with no full stop */
    const char *usage;       /* what follows the name: "[OPTION...] [RUN]" */
    const char *description; /* help wraps it; a line that begins with a space is left alone */
    struct example examples[COMMAND_MAX_EXAMPLES + 1];
    enum command_group group;
    int order; /* within the group, lowest first */
    const struct option_set *options[COMMAND_MAX_OPTION_SETS + 1];
    bool takes_program; /* options end at the first other argument, as in `record ./app -x` */

    /* A command that reads a run has write(), and perhaps the other two: see driver.h. */
    const struct column *columns;                   /* those that --sort may name */
    bool (*check)(struct job *job, GError **error); /* its own options, before the slow work */
    bool (*write)(struct job *job, GError **error);

    /* Any other has this. `arguments` is what the options left, without any "--", and ends with
     * NULL. Returns the exit status. If it sets `error`, that is printed and the status is
     * STATUS_FAILED, or STATUS_USAGE for an error from usage_error(). Writes to stdout are checked
     * afterwards. */
    int (*run)(char **arguments, GError **error);
};

#define REGISTER_COMMAND(definition)                           \
    static const struct command *const registered_##definition \
        __attribute__((used, section("cutrace_commands"))) = &definition

/* All commands, in the order of help, ending with NULL. */
const struct command *const *commands_all(void);

/* Sets a usage error that suggests a near name, if there is no such command. */
const struct command *command_find(const char *name, GError **error);

const GOptionEntry *option_set_entries(const struct option_set *set);

/* Stores the options in `arguments`, and returns the rest for g_strfreev(). NULL on error. */
char **command_parse(const struct command *command, char **arguments, bool *wants_help,
                     GError **error);

/* Sets `error` and returns STATUS_USAGE. */
int usage_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The index of `value` in `choices`, which ends with NULL. Otherwise -1, with a usage error that
 * suggests the nearest or lists them all. `what` is, for example, "--format" or "report". */
int choose(const char *what, const char *value, const char *const *choices, GError **error);

/* The same among structs that begin with their name. Returns the one chosen, or NULL. */
const void *choose_row(const char *what, const char *value, const void *const *rows,
                       GError **error);

/* Help pages, generated from the commands' own descriptions. */
#pragma once

#include "cli/command.h"

void help_print_overview(void);
void help_print_command(const struct command *command);

/* What the manual and the completion share with those pages. Tables end with {0}. */
#define HELP_PURPOSE "shows where a CUDA program's time went, and which line is responsible"
#define HELP_USAGE "cutrace COMMAND [OPTION...] [ARGUMENT...]"
#define HELP_EXIT_STATUS "0 done, 1 failed, 2 wrong usage, 3 a threshold was crossed."

extern const char *const help_group_titles[COMMAND_GROUPS];
extern const struct example help_first_steps[];
extern const GOptionEntry help_own_options[]; /* those that stand in place of a command */

/* "-o, --output FILE", for g_free(). */
char *help_option_term(const GOptionEntry *entry);
const char *help_option_title(const struct option_set *set);

/* Help pages, generated from the commands' own descriptions. */
#pragma once

#include "commands/command.h"

void help_print_overview(void);
void help_print_command(const struct command *command);

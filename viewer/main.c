/* The cutrace command: finds the subcommand, runs it, and reports what went wrong. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/installation.h"
#include "base/terminal.h"
#include "cli/driver.h"
#include "commands/help/help.h"

static int run_command(const struct command *command, char **words, GError **error)
{
    bool wants_help = false;
    g_auto(GStrv) arguments = command_parse(command, words, &wants_help, error);

    if (!arguments)
        return STATUS_USAGE;
    if (wants_help) {
        help_print_command(command);
        return STATUS_DONE;
    }
    /* A closed pipe ends us quietly even if our parent ignores the signal. A program that we start
     * must inherit what it would have. */
    if (!command->takes_program)
        signal(SIGPIPE, SIG_DFL);
    return command->write ? driver_run(command, arguments, error) : command->run(arguments, error);
}

static int report(const GError *error, const struct command *command)
{
    if (error->domain != G_OPTION_ERROR) {
        diagnose("%s", error->message);
        return STATUS_FAILED;
    }
    diagnose("%s (see 'cutrace help%s%s')", error->message, command ? " " : "",
             command ? command->name : "");
    return STATUS_USAGE;
}

static int print_library_path(void)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *library = installation_library(&error);

    if (!library)
        return report(error, NULL);
    puts(library);
    return STATUS_DONE;
}

static int dispatch(char **words)
{
    g_autoptr(GError) error = NULL;

    if (!words[0] || strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0) {
        help_print_overview();
        return words[0] ? STATUS_DONE : STATUS_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        puts("cutrace " CUTRACE_VERSION);
        return STATUS_DONE;
    }
    if (strcmp(words[0], "--library-path") == 0)
        return print_library_path();

    const struct command *command = command_find(words[0], &error);
    int status = command ? run_command(command, words + 1, &error) : STATUS_USAGE;
    return error ? report(error, command) : status;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc ? argv + 1 : argv);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (status != STATUS_FAILED)
        diagnose("cannot write to standard output: %s", g_strerror(errno));
    return STATUS_FAILED;
}

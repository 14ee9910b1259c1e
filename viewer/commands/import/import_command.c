/* cutrace import: converts other profilers' traces once, so that later commands start at once. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/terminal.h"
#include "cli/command.h"
#include "import/import.h"

static char *directory;

static const GOptionEntry entries[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &directory,
     "The run directory to write into; it is created if need be", "DIR"},
    {0},
};

static const struct option_set options = {.entries = entries};

static bool import_and_warn(const char *path, GPtrArray *created, GError **error)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);

    if (!import_trace_compactly(path, directory, created, warnings, error))
        return false;
    for (guint i = 0; i < warnings->len; i++)
        diagnose("warning: %s: %s", path, (const char *)warnings->pdata[i]);
    return true;
}

static int run(char **arguments, GError **error)
{
    g_autoptr(GPtrArray) created = g_ptr_array_new_with_free_func(g_free);

    if (!arguments[0])
        return usage_error(error, "name the files to import");
    if (!directory)
        return usage_error(error, "name a directory for the result with -o DIR");

    bool existed = g_file_test(directory, G_FILE_TEST_EXISTS);
    if (g_mkdir_with_parents(directory, 0700)) {
        g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno), "cannot create %s: %s",
                    directory, g_strerror(errno));
        return STATUS_FAILED;
    }

    for (char **path = arguments; *path; path++) {
        if (import_and_warn(*path, created, error))
            continue;
        /* A run that lacks a rank would look whole. */
        for (guint i = 0; i < created->len; i++)
            unlink(created->pdata[i]);
        if (!existed)
            rmdir(directory);
        return STATUS_FAILED;
    }
    for (guint i = 0; i < created->len; i++)
        puts(created->pdata[i]);
    return STATUS_DONE;
}

static const struct command import_command = {
    .name = "import",
    .summary = "Convert PyTorch, JAX or Nsight Systems traces to a run",
    .usage = "FILE... -o DIR",
    .description =
        "Converts PyTorch and JAX traces (JSON, plain or gzipped) and Nsight Systems SQLite "
        "exports to a .cutrace file for each process, and lists the new files. If any FILE cannot "
        "be read, nothing is written. Every command also reads these formats directly; importing "
        "makes them smaller, and faster to read again.",
    .examples = {{"cutrace import log/*.pt.trace.json.gz -o runs/train",
                  "Gather a job's ranks into one run"},
                 {"cutrace import report1.sqlite -o runs/nsys",
                  "Convert what `nsys export --type sqlite` wrote"}},
    .group = GROUP_CONVERT,
    .order = 30,
    .options = {&options},
    .run = run,
};
REGISTER_COMMAND(import_command);

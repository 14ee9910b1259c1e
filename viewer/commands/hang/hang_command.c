#include "commands/hang/hang_print.h"

#include "base/outfile.h"
#include "cli/options.h"
#include "cli/user_code.h"

static int run_hang(char **arguments, GError **error)
{
    struct document document;

    if (!document_from_options(&document, error) ||
        !document_check_sort(&document, hang_columns, error))
        return STATUS_USAGE;

    g_autoptr(Outfile) out = outfile_open(given_output(), error);
    g_autoptr(Run) run = out ? open_selected_run(arguments, error) : NULL;
    if (!run)
        return STATUS_FAILED;

    g_autoptr(Hang) hang = hang_examine(run);
    g_autoptr(Attribution) attribution = selected_attribution(run);
    document_begin(&document, out->stream);
    hang_write(&document, run, hang, attribution);
    return document_end(&document, run, error) && outfile_commit(out, error) ? STATUS_DONE
                                                                             : STATUS_FAILED;
}

static const struct command hang_command = {
    .name = "hang",
    .summary = "Find the rank that a stuck or dead job is waiting for",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Groups the ranks by the CUDA call and stack that each was last in, with the odd one out "
        "first. It also shows how many NCCL calls each rank has made, the launches that never "
        "completed, and the ranks that have no trace.\n\n"
        "It reads only the trace files, so it works from another host and after the job was "
        "killed.",
    .examples =
        {
            {"cutrace hang runs/train", "Who is everyone waiting for?"},
            {"cutrace hang --format json | jq .odd", "For a watchdog script"},
        },
    .group = GROUP_LIVE,
    .order = 20,
    .options = {&document_options, &output_options, &user_code_options, &filter_options},
    .run = run_hang,
};
REGISTER_COMMAND(hang_command);

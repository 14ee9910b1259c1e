#include "commands/hang/hang_print.h"

#include "cli/driver.h"

static bool write_hang(struct job *job, GError **error G_GNUC_UNUSED)
{
    g_autoptr(Hang) hang = hang_examine(job->run);

    hang_write(&job->document, job->run, hang, input_attribution(job->input));
    return true;
}

static const struct command hang_command = {
    .name = "hang",
    .summary = "Find the rank that a stuck or dead job is waiting for",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Groups the ranks by the CUDA call and stack that each was last in, with the odd one out "
        "first. It also shows how many NCCL calls each rank has made, the launches that never "
        "completed, and the ranks that have no trace. Where NCCL describes its calls, it names the "
        "ranks that a communicator waits for, and a collective whose kind or size differs between "
        "ranks.\n\n"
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
    .columns = hang_columns,
    .write = write_hang,
};
REGISTER_COMMAND(hang_command);

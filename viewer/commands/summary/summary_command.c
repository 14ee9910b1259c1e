#include "commands/summary/summary_print.h"
#include "commands/summary/summary_products.h"

#include "cli/driver.h"
#include "cli/memory_text.h"
#include "cli/steps_text.h"
#include "commands/advise/advise_print.h"

static bool write_summary(struct job *job, GError **error G_GNUC_UNUSED)
{
    struct summary *summary = summarise_and_advise(job->input);

    memory_text_write_refusals(&job->document, job->input);
    advice_write_verdict(&job->document, summary->advice);
    steps_text_write_overview(&job->document, job->input);
    summary_write_products(&job->document, &summary->products);
    summary_write_overview(&job->document, job->run, summary);
    summary_write_lists(&job->document, summary);
    advice_write_top_findings(&job->document, summary->advice);
    summary_free(summary);
    return true;
}

static const struct command summary_command = {
    .name = "summary",
    .summary = "Show on one screen where the time went",
    .usage = "[OPTION...] [RUN]",
    .description =
        "Opens with a verdict on the steps after warm-up and their time, and ends with the top "
        "three findings of `advise`. In between it "
        "shows what ran and for how long, how busy each GPU was, the top kernels with the lines "
        "that launch them, and the top copies, CUDA "
        "calls and NVTX ranges. JSON and CSV have every row, with exact nanoseconds and whole "
        "names.\n\n"
        "RUN is a run directory, one or more .cutrace files, PyTorch JSON traces or an Nsight "
        "Systems SQLite export. Without one, it is the newest run in the current directory.",
    .examples =
        {
            {"cutrace summary", "The newest run here"},
            {"cutrace summary runs/train --rank 0 --range 'step 12'", "One step of one rank"},
            {"cutrace summary trace.json.gz --from 2s --to 3s", "One second of a PyTorch trace"},
            {"cutrace summary --format json | jq .totals", "Exact totals for a script"},
        },
    .group = GROUP_ANALYSE,
    .order = 10,
    .options = {&verdict_options, &step_options, &document_options, &user_code_options,
                &output_options, &filter_options},
    .columns = summary_sort_columns,
    .write = write_summary,
};
REGISTER_COMMAND(summary_command);

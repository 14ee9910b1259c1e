#include "cli/driver.h"

#include <stdio_ext.h>

#include "output/warnings.h"
#include "run/tail.h"

/* JSON for a pipe waits here, so that a failure can take it back. Only a listing of events is
 * longer, and that fails before its first row or not at all. */
static char held_json[8 << 20];

struct outfile *output_open(const char *path, char *const *inputs, GError **error)
{
    const char *name = !path || g_str_equal(path, "-") ? "/dev/stdout" : path;

    if (run_would_read(inputs, name))
        usage_error(error, "writing %s would replace its own input: name another file", name);
    else if (is_trace_file(name))
        usage_error(error, "writing %s would replace a trace: name another file", name);
    else
        return outfile_open(path, error);
    return NULL;
}

bool job_open_output(struct job *job, GError **error)
{
    if (!job->out && !job->writes_directory)
        job->out = output_open(given_output(), job->paths, error);
    return job->out || job->writes_directory;
}

void job_close_inputs(struct job *job)
{
    for (size_t i = 0; i < JOB_MAX_INPUTS; i++)
        input_close(&job->inputs[i]);
    job->run = NULL;
}

bool job_open_inputs(struct job *job, GError **error)
{
    job_close_inputs(job);
    for (size_t i = 0; i < (job->run_per_path ? JOB_MAX_INPUTS : 1); i++) {
        char *one[] = {job->paths[i], NULL};
        if (!input_open(&job->inputs[i], job->run_per_path ? one : job->paths, job->tail, error))
            return false;
    }
    job->run = job->input->run;
    return true;
}

bool job_finish(struct job *job, GError **error)
{
    struct run *run = job->run_per_path ? NULL : job->run;

    if (job->is_finished)
        return true;
    job->is_finished = true;
    if (job->is_document && !document_end(&job->document, run, error))
        return false;
    if (job->out && !outfile_commit(job->out, error))
        return false;
    if (!job->is_document && run)
        warnings_of_run(NULL, run);
    return true;
}

static bool check_options(const struct command *command, struct job *job, GError **error)
{
    for (const struct option_set *const *set = command->options; *set; set++)
        job->is_document |= *set == &document_options;
    return (!job->is_document || document_from_options(&job->document, error)) &&
           (!command->columns || document_check_sort(&job->document, command->columns, error)) &&
           (!command->check || command->check(job, error)) && step_options_check(error);
}

static bool write_output(const struct command *command, struct job *job, GError **error)
{
    bool holds_json = job->document.format == FORMAT_JSON && !job->out->temporary;

    if (holds_json)
        setvbuf(job->out->stream, held_json, _IOFBF, sizeof held_json);
    if (job->is_document)
        document_begin(&job->document, job->out->stream);
    if (command->write(job, error) && job_finish(job, error))
        return true;
    g_clear_pointer(&job->document.json, json_free);
    if (holds_json && job->out->stream)
        __fpurge(job->out->stream);
    return false;
}

int driver_run(const struct command *command, char **arguments, GError **error)
{
    struct job job = {.paths = arguments, .input = job.inputs};
    bool done = check_options(command, &job, error) && job_open_output(&job, error) &&
                (job.needs_no_run || job_open_inputs(&job, error)) &&
                write_output(command, &job, error);

    job_close_inputs(&job);
    g_clear_pointer(&job.tail, tail_free);
    outfile_free(job.out);
    outfile_free(job.second_out);
    return done ? job.status : STATUS_FAILED;
}
